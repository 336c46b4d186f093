// SPDX-License-Identifier: GPL-2.0
/* Other processes to share with, and what tests of sharing have in common. */
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "common/data.h"
#include "common/machine.h"
#include "peers.h"

void peer_fail(const char *file, int line, const char *condition)
{
	fprintf(stderr, "# %s:%d: %s is false; errno %d, \"%s\"\n", file, line, condition, errno,
		pinbuf_last_error());
	_exit(1);
}

struct peer peer_start(void (*run)(int socket, void *context), void *context)
{
	int ends[2];
	pid_t pid;

	CHECK(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends));
	pid = fork();
	CHECK(pid >= 0);
	if (!pid) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		close(ends[0]);
		run(ends[1], context);
		_exit(0);
	}
	close(ends[1]);
	return (struct peer){ pid, ends[0] };
}

int peer_finish(struct peer peer)
{
	/* Later peers have inherited the descriptor. */
	shutdown(peer.socket, SHUT_WR);
	close(peer.socket);
	return test_wait(peer.pid);
}

int peer_kill(struct peer peer)
{
	kill(peer.pid, SIGKILL);
	return peer_finish(peer);
}

void send_number(int socket, int64_t number)
{
	CHECK(write(socket, &number, sizeof(number)) == sizeof(number));
}

int64_t receive_number(int socket)
{
	int64_t number;

	return read(socket, &number, sizeof(number)) == sizeof(number) ? number : INT64_MIN;
}

void wait_until_asleep(pid_t pid)
{
	char path[32], text[128] = "";

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	while (!strstr(text, ") S ")) {
		int fd = open(path, O_RDONLY);

		usleep(1000);
		CHECK(read(fd, text, sizeof(text) - 1) > 0);
		CHECK(!strstr(text, ") Z "));
		close(fd);
	}
}

struct pinbuf *new_shareable(size_t size)
{
	struct pinbuf_region_opts opts = { sizeof(opts), .flags = PINBUF_REGION_SHAREABLE };
	struct pinbuf *buf = pinbuf_new_region(size, &opts);

	CHECK(buf);
	test_fill(pinbuf_data(buf), size, 0);
	return buf;
}

int new_memfd(size_t size, int seals)
{
	int fd = memfd_create("foreign", MFD_ALLOW_SEALING);

	CHECK(fd >= 0 && (!size || !fallocate(fd, 0, 0, (off_t)size)));
	CHECK(!fcntl(fd, F_ADD_SEALS, seals));
	return fd;
}

size_t count_descriptors(void)
{
	DIR *directory = opendir("/proc/self/fd");
	size_t count = 0;

	CHECK(directory);
	while (readdir(directory))
		count++;
	closedir(directory);
	return count;
}

bool failed_with(int code, const char *words)
{
	if (errno == code && strstr(pinbuf_last_error(), words))
		return true;
	fprintf(stderr, "# errno is %d, with \"%s\"\n", errno, pinbuf_last_error());
	return false;
}

struct pinbuf_slots_info info_of(struct pinbuf_slots *pool)
{
	struct pinbuf_slots_info info = { .struct_size = sizeof(info) };

	CHECK(!pinbuf_get_slots_info(pool, &info));
	return info;
}

static int attach(void *context, const struct pinbuf_region_info *region, uint64_t *cookie)
{
	struct sightings *seen = context;

	seen->last = *region;
	*cookie = (uint64_t)++seen->attached;
	return seen->refusal;
}

static void detach(void *context, const struct pinbuf_region_info *region, uint64_t cookie)
{
	((struct sightings *)context)->detached++;
}

struct pinbuf_hook *watch_heap(struct pinbuf_heap *heap, struct sightings *seen, uint64_t flags)
{
	struct pinbuf_hook_ops ops = { sizeof(ops), attach, detach, seen, flags };
	struct pinbuf_hook *hook =
		pinbuf_hook_add(heap ? heap : pinbuf_default_heap(PINBUF_MEMORY_SHARED), &ops);

	CHECK(hook);
	return hook;
}
