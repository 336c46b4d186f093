// SPDX-License-Identifier: MIT
/* A fault that finds no memory does not fail: it wakes the OOM killer. So look before touching. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "region/mapping.h"

#define CGROUPS "/sys/fs/cgroup"
#define UNKNOWN UINT64_MAX
#define TEXT_SIZE 2048

#define KEYS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* Reads the start of a file, or nothing. It may run inside malloc(), so it uses no stream. */
static void read_text(const char *path, char text[TEXT_SIZE])
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t length = fd < 0 ? 0 : read(fd, text, TEXT_SIZE - 1);

	text[length < 0 ? 0 : length] = '\0';
	if (fd >= 0)
		close(fd);
}

/* The sum of the numbers that follow @keys, times @unit; UNKNOWN if one is missing. */
static uint64_t sum_of(const char *path, const char *const *keys, uint64_t unit)
{
	char text[TEXT_SIZE], *end;
	uint64_t sum = 0;

	read_text(path, text);
	for (; *keys; keys++) {
		const char *number = strstr(text, *keys);

		if (!number)
			return UNKNOWN;
		number += strlen(*keys);
		sum += strtoull(number, &end, 10) * unit;
		if (end == number)
			return UNKNOWN;
	}
	return sum;
}

static uint64_t room_on_node(unsigned int node)
{
	char path[64];

	snprintf(path, sizeof(path), "/sys/devices/system/node/node%u/meminfo", node);
	return sum_of(path, KEYS("MemFree:", "Active(file):", "Inactive(file):", "SReclaimable:"),
		      PB_KIB);
}

static uint64_t cgroup_sum(const char *group, const char *file, const char *const *keys)
{
	char path[TEXT_SIZE + 64];

	snprintf(path, sizeof(path), CGROUPS "%s/%s", group, file);
	return sum_of(path, keys, 1);
}

/* Refuses only what would not fit if all caches were dropped and all swap were this cgroup's. */
static int check_cgroup(const char *group, size_t size)
{
	uint64_t max = cgroup_sum(group, "memory.max", KEYS(""));
	uint64_t used = max == UNKNOWN ? UNKNOWN : cgroup_sum(group, "memory.current", KEYS(""));
	uint64_t caches, swap;

	if (used == UNKNOWN || used + size <= max)
		return 0;
	caches = cgroup_sum(group, "memory.stat",
			    KEYS("\nactive_file ", "\ninactive_file ", "\nslab_reclaimable "));
	swap = sum_of("/proc/meminfo", KEYS("SwapFree:"), PB_KIB);
	used -= pb_min(used, caches);
	used -= pb_min(used, swap);
	if (used + size <= max)
		return 0;
	return pb_fail(
		ENOMEM,
		"%zu more bytes exceed the cgroup's limit, %ju bytes with %ju in use; raise its memory.max",
		size, (uintmax_t)max, (uintmax_t)used);
}

/* The process's own cgroup and each one above it. Version 1 of cgroups is not looked at. */
static int check_cgroups(size_t size)
{
	char text[TEXT_SIZE], *group, *end;
	int err = 0;

	read_text("/proc/self/cgroup", text);
	group = strstr(text, "0::/");
	if (!group)
		return 0;
	group += strlen("0::");
	for (end = strchr(group, '\n'); end && !err; end = strrchr(group, '/')) {
		*end = '\0';
		err = check_cgroup(group, size);
	}
	return err;
}

int pb_region_check_room(const struct pb_region *region)
{
	uint64_t available = sum_of("/proc/meminfo", KEYS("MemAvailable:"), PB_KIB);

	if (region->size > available)
		return pb_fail(
			ENOMEM,
			"%zu bytes are more than the %ju that the machine has available; ask for less",
			region->size, (uintmax_t)available);
	if ((region->style.flags & PINBUF_REGION_NODE_STRICT) &&
	    region->size > room_on_node(region->style.node))
		return pb_node_full(region);
	return check_cgroups(region->size);
}
