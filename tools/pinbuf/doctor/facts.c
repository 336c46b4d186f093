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

/* The lowest value of @file from a cgroup up. Its line in /proc/self/cgroup is @line. */
static uint64_t lowest_limit(const char *mount, char *line, const char *file)
{
	char *group = strchr(line, '/');
	uint64_t lowest = PINBUF_UNLIMITED;

	for (char *end = group ? strchr(group, '\0') : NULL; end; end = strrchr(group, '/')) {
		char path[PATH_MAX];
		uint64_t limit;

		*end = '\0';
		snprintf(path, sizeof(path), "%s%s/%s", mount, group, file);
		/* Version 1 writes a huge number for no limit. */
		if (read_number(AT_FDCWD, path, "", &limit) && limit < lowest && limit < 1ULL << 62)
			lowest = limit;
	}
	return lowest;
}

static uint64_t cgroup_memory_limit(void)
{
	FILE *groups = open_in(AT_FDCWD, "/proc/self/cgroup");
	uint64_t limit = PINBUF_UNLIMITED;
	char line[PATH_MAX];

	if (!groups)
		return limit;
	while (limit == PINBUF_UNLIMITED && fgets(line, sizeof(line), groups)) {
		line[strcspn(line, "\n")] = '\0';
		if (strstr(line, ":memory:/"))
			limit = lowest_limit("/sys/fs/cgroup/memory", line,
					     "memory.limit_in_bytes");
		else if (!strncmp(line, "0::/", 4))
			limit = lowest_limit("/sys/fs/cgroup", line, "memory.max");
	}
	fclose(groups);
	return limit;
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

static void try_uring(struct facts *facts)
{
	struct pinbuf_settings before = { .struct_size = sizeof(before) };
	struct pinbuf *buf;

	pinbuf_get_settings(&before);
	pinbuf_set_backend(PINBUF_BACKEND_URING);
	pinbuf_set_require(PINBUF_PINNED);
	buf = new_region(PINBUF_MEMORY_PRIVATE, 1);
	if (!buf)
		snprintf(facts->uring_error, sizeof(facts->uring_error), "%s", pinbuf_last_error());
	pinbuf_unref(buf);
	pinbuf_set_backend(before.backend);
	pinbuf_set_require(before.require);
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
	facts->cgroup = cgroup_memory_limit();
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
