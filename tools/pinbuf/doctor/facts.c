// SPDX-License-Identifier: MIT
/* Reading the limits that apply to this process, and trying an allocation of each kind. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../command.h"
#include "facts.h"

/* Tried on untouched memory, since CAP_IPC_LOCK in a user namespace does not count. */
static bool can_lock(size_t size)
{
	void *range = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	bool locked;

	if (range == MAP_FAILED)
		return false;
	locked = !syscall(SYS_mlock2, range, size, MLOCK_ONFAULT);
	munmap(range, size);
	return locked;
}

static uint64_t lockable_bytes(void)
{
	struct rlimit limit;

	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (limit.rlim_cur == RLIM_INFINITY || can_lock(limit.rlim_cur + getpagesize()))
		return PINBUF_UNLIMITED;
	return limit.rlim_cur;
}

/* The marks of Docker, Podman, Kubernetes, and of LXC and systemd-nspawn. */
static bool in_container(void)
{
	return !access("/.dockerenv", F_OK) || !access("/run/.containerenv", F_OK) ||
	       getenv("KUBERNETES_SERVICE_HOST") || getenv("container");
}

static struct pinbuf *new_region(enum pinbuf_memory memory, size_t size)
{
	const struct pinbuf_region_opts opts = { .struct_size = sizeof(opts), .memory = memory };

	return pinbuf_new_region(size, &opts);
}

static bool gets_huge_page(enum pinbuf_memory memory, size_t size)
{
	struct pinbuf *buf = new_region(memory, size);
	size_t huge_bytes = 0;

	if (buf)
		pinbuf_huge_bytes(pinbuf_data(buf), size, &huge_bytes);
	pinbuf_unref(buf);
	return huge_bytes == size;
}

static bool try_memory(struct trial *trial, enum pinbuf_memory memory, size_t huge_size)
{
	struct pinbuf *buf = new_region(memory, TRIAL_SIZE);

	if (!buf)
		return false;
	trial->region.struct_size = sizeof(trial->region);
	trial->worked = !pinbuf_region_of(pinbuf_data(buf), &trial->region);
	pinbuf_unref(buf);
	trial->huge = gets_huge_page(memory, huge_size);
	return trial->worked;
}

static void use(enum pinbuf_backend backend, enum pinbuf_guarantee least)
{
	pinbuf_set_backend(backend);
	pinbuf_set_require(least);
}

static void try_uring(struct facts *facts)
{
	struct pinbuf_settings before = { .struct_size = sizeof(before) };
	struct pinbuf *buf;

	pinbuf_get_settings(&before);
	use(PINBUF_BACKEND_URING, PINBUF_PINNED);
	buf = new_region(PINBUF_MEMORY_PRIVATE, 1);
	if (!buf)
		snprintf(facts->uring_error, sizeof(facts->uring_error), "%s", pinbuf_last_error());
	pinbuf_unref(buf);
	use(before.backend, before.require);
}

/* Where the settings ask for what cannot be had, no allocation will work, but the limits stand. */
static void read_room(struct pinbuf_room *room)
{
	struct pinbuf_settings before = { .struct_size = sizeof(before) };

	*room = (struct pinbuf_room){ .struct_size = sizeof(*room),
				      .cgroup_limit = PINBUF_UNLIMITED };
	if (pinbuf_get_settings(&before) || !pinbuf_get_room(room))
		return;
	use(PINBUF_BACKEND_FALLBACK, PINBUF_PAGEABLE);
	pinbuf_get_room(room);
	use(before.backend, before.require);
	room->bytes = 0;
	room->limited_by = NULL;
}

void gather_facts(struct facts *facts)
{
	uint64_t page = getpagesize();

	facts->settings.struct_size = sizeof(facts->settings);
	facts->settings_err = pinbuf_get_settings(&facts->settings);
	snprintf(facts->settings_error, sizeof(facts->settings_error), "%s", pinbuf_last_error());
	facts->device.struct_size = sizeof(facts->device);
	facts->device_err = pinbuf_get_device_info(&facts->device);
	facts->in_container = in_container();
	facts->memlock = lockable_bytes();
	read_room(&facts->room);
	facts->memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * page;
	/* What a whole page table of 64-bit entries maps. */
	facts->huge_size = page / sizeof(uint64_t) * page;

	accept_any_memory();
	if (!try_memory(&facts->shared, PINBUF_MEMORY_SHARED, facts->huge_size) ||
	    !try_memory(&facts->private, PINBUF_MEMORY_PRIVATE, facts->huge_size))
		snprintf(facts->trial_error, sizeof(facts->trial_error), "%s", pinbuf_last_error());
	else if (facts->device_err)
		try_uring(facts);
}

bool allocates(const struct facts *facts)
{
	return facts->shared.worked && facts->private.worked;
}

enum pinbuf_guarantee guarantee(const struct facts *facts)
{
	enum pinbuf_guarantee shared = facts->shared.region.guarantee;

	return shared < facts->private.region.guarantee ? shared : facts->private.region.guarantee;
}

bool uses_device(const struct facts *facts)
{
	return !facts->device_err && (facts->settings.backend == PINBUF_BACKEND_AUTO ||
				      facts->settings.backend == PINBUF_BACKEND_DEVICE);
}
