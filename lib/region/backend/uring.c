// SPDX-License-Identifier: MIT
/* Pinning through io_uring. Each ring has one fixed buffer, does no I/O, and hangs on an anchor. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/figures.h"
#include "base/futex.h"
#include "region/backend/hold.h"
#include "region/backend/refusal.h"

#define REGISTER_BUFFERS 0
#define PARAMS_SIZE 120

/* A buffer may have 1 GiB, but Linux 6.1 takes quadratic time over the huge pages of one ring. */
#define RING_BYTES (128 * PB_MIB)

/* A worker of the kernel's takes a ring apart, usually within some tens of milliseconds. */
#define LINGERING_NS (NS_PER_SECOND / 2)
#define NAP_NS (NS_PER_SECOND / 500)

static _Atomic(int64_t) lingering_until;

struct pb_uring_pin {
	void *label;
	size_t count;
	void *rings[]; /* anchors */
};

int pb_uring_check(const char *need, const char *other)
{
	char text[PB_FIGURES_SIZE];
	int code;

	/* With no parameters to read, a call that is allowed fails and makes no ring. */
	syscall(SYS_io_uring_setup, 1, NULL);
	code = errno;
	if (code != EPERM && code != EACCES && code != ENOSYS)
		return 0;

	if (pb_figure(pb_read_figures(text, "/proc/sys/kernel/io_uring_disabled"), "", 0))
		return pb_fail(
			ENODEV,
			"%s io_uring, which the sysctl kernel.io_uring_disabled forbids; set that to 0, or %s",
			need, other);
	if (pb_figure(pb_read_figures(text, "/proc/thread-self/status"), "Seccomp:", 0))
		return pb_fail(ENODEV, "%s io_uring, which a seccomp filter forbids; %s, or %s",
			       need, pb_remedy(PB_ALLOW_URING), other);
	return pb_fail(ENODEV, "%s io_uring, which %s; %s", need,
		       code == ENOSYS ? "this kernel lacks" : "a security module forbids", other);
}

static void *set_up_ring(void *result)
{
	uint64_t params[PARAMS_SIZE / sizeof(uint64_t)] = { 0 };
	long fd = syscall(SYS_io_uring_setup, 1, params);

	*(int *)result = fd < 0 ? pb_errno() : (int)fd;
	return NULL;
}

/*
 * The end of a ring interrupts the thread that made it, whose epoll_wait() then fails with EINTR.
 * So a thread makes it that will be gone by then.
 */
static int open_ring(void)
{
	sigset_t all, old;
	pthread_t thread;
	int ring, err;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	err = pthread_create(&thread, NULL, set_up_ring, &ring);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	if (err)
		set_up_ring(&ring);
	else
		pthread_join(thread, NULL);
	return ring;
}

bool pb_uring_await(int64_t *deadline)
{
	*deadline = *deadline ?: pb_load(&lingering_until);
	if (pb_now_ns() >= *deadline)
		return false;
	pb_futex_wait(&(uint32_t){ 0 }, 0, NAP_NS, PB_FUTEX_PRIVATE);
	return true;
}

static int register_buffer(int ring, const struct iovec *buffer)
{
	return syscall(SYS_io_uring_register, ring, REGISTER_BUFFERS, buffer, 1) ? pb_errno() : 0;
}

/* Returns the ring's descriptor. Newer kernels count the ring's own pages against the limit too. */
static int open_ring_with(const struct iovec *buffer)
{
	int64_t deadline = 0;
	int ring = -1, err;

	do {
		if (ring < 0)
			ring = open_ring();
		err = ring < 0 ? ring : register_buffer(ring, buffer);
		/* The user's total also counts the rings of a job that has just ended. */
		if (err == -ENOMEM && !pb_load(&lingering_until))
			pb_store(&lingering_until, pb_deadline_ns(LINGERING_NS));
	} while (err == -ENOMEM && pb_uring_await(&deadline));

	if (err && ring >= 0)
		pb_close(ring);
	return err ? err : ring;
}

static int explain(int code, const void *start, size_t size)
{
	struct rlimit limit = { .rlim_cur = RLIM_INFINITY };

	if (code == EFAULT || code == EOPNOTSUPP || code == EINVAL)
		return pb_fail(
			EFAULT,
			"cannot pin %zu bytes at %p; pass writable anonymous or shmem memory, and lock a file map instead",
			size, start);
	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (code == ENOMEM && limit.rlim_cur != RLIM_INFINITY)
		return pb_fail(
			ENOMEM,
			"%zu more bytes take this user's locked total, which io_uring counts over all their processes, past RLIMIT_MEMLOCK of %ju; %s",
			size, (uintmax_t)limit.rlim_cur, pb_remedy(PB_RAISE_MEMLOCK));
	return pb_fail(code, "io_uring did not pin %zu bytes: %m; %s", size,
		       code == EMFILE ? "close some descriptors, or raise \"ulimit -n\"" :
		       code == ENOMEM ? "free some memory" :
					pb_remedy(PB_ALLOW_URING));
}

static int add_rings(struct pb_uring_pin *pin, char *start, size_t size)
{
	for (size_t at = 0; at < size; at += RING_BYTES) {
		int ring = open_ring_with(
			&(struct iovec){ start + at, pb_min(size - at, RING_BYTES) });

		if (ring < 0)
			return explain(-ring, start, size);
		pin->rings[pin->count] = pb_anchor(ring);
		if (!pin->rings[pin->count])
			return pb_fail(errno, "cannot map an io_uring: %m; raise vm.max_map_count");
		pin->count++;
	}
	return 0;
}

static void drop(struct pb_uring_pin *pin)
{
	if (pin->count)
		pb_store(&lingering_until, pb_deadline_ns(LINGERING_NS));
	while (pin->count)
		pb_anchor_drop(pin->rings[--pin->count]);
	pb_anchor_drop(pin->label);
	free(pin);
}

int pb_uring_pin(struct pb_backing *backing, void *start, size_t size)
{
	struct pb_uring_pin *pin =
		pb_zalloc(sizeof(*pin) + (size / RING_BYTES + 1) * sizeof(*pin->rings));
	int err = pin ? add_rings(pin, start, size) : -ENOMEM;

	if (!err) {
		pin->label = pb_label("uring", (uintptr_t)start, size, "");
		backing->uring = pin;
	} else if (pin) {
		drop(pin);
	}
	return err;
}

void pb_uring_unpin(struct pb_backing *backing)
{
	if (backing->uring)
		drop(backing->uring);
	backing->uring = NULL;
}
