// SPDX-License-Identifier: MIT
/* Reading the limits that apply to this process, and trying an allocation of each kind. */
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../command.h"
#include "facts.h"
#include "../procfs.h"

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

/* The lowest memory.max from this process's cgroup up. */
static uint64_t cgroup_memory_limit(void)
{
	char *group = read_line(AT_FDCWD, "/proc/self/cgroup", "0::/");
	uint64_t lowest = PINBUF_UNLIMITED;

	for (char *end = group ? strchr(group, '\0') : NULL; end; end = strrchr(group, '/')) {
		char path[PATH_MAX];
		uint64_t limit;

		*end = '\0';
		snprintf(path, sizeof(path), "/sys/fs/cgroup%s/memory.max", group + strlen("0::"));
		if (read_number(AT_FDCWD, path, "", &limit) && limit < lowest)
			lowest = limit;
	}
	free(group);
	return lowest;
}

static bool try_region(struct trial *trial, enum pinbuf_memory memory, size_t size)
{
	const struct pinbuf_region_opts opts = { .struct_size = sizeof(opts), .memory = memory };
	struct pinbuf *buf = pinbuf_new_region(size, &opts);
	size_t huge_bytes;

	if (!buf)
		return false;
	memset(pinbuf_data(buf), 1, size);
	trial->region.struct_size = sizeof(trial->region);
	trial->worked = !pinbuf_region_of(pinbuf_data(buf), &trial->region);
	trial->huge = !pinbuf_huge_bytes(pinbuf_data(buf), size, &huge_bytes) && huge_bytes == size;
	pinbuf_unref(buf);
	return trial->worked;
}

void gather_facts(struct facts *facts)
{
	facts->settings.struct_size = sizeof(facts->settings);
	facts->settings_err = pinbuf_get_settings(&facts->settings);
	snprintf(facts->settings_error, sizeof(facts->settings_error), "%s", pinbuf_last_error());
	facts->device.struct_size = sizeof(facts->device);
	facts->device_err = pinbuf_get_device_info(&facts->device);
	facts->memlock = lockable_bytes();
	facts->cgroup = cgroup_memory_limit();
	facts->memory = (uint64_t)sysconf(_SC_PHYS_PAGES) * getpagesize();

	accept_any_memory();
	if (!try_region(&facts->shared, PINBUF_MEMORY_SHARED, HUGE_PAGE) ||
	    !try_region(&facts->private, PINBUF_MEMORY_PRIVATE, HUGE_PAGE))
		snprintf(facts->trial_error, sizeof(facts->trial_error), "%s", pinbuf_last_error());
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
	return !facts->device_err && facts->settings.backend != PINBUF_BACKEND_FALLBACK;
}
