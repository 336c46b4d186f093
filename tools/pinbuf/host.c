// SPDX-License-Identifier: MIT
/* Facts about the machine and this process, from /proc and /sys. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <pinbuf/base.h>

#include "host.h"

/* The first line that holds @text, without its newline, for free(); or NULL. */
static char *find_line(const char *path, const char *text)
{
	FILE *file = fopen(path, "re");
	size_t capacity = 0;
	char *line = NULL;
	bool found = false;

	if (!file)
		return NULL;
	while (!found && getline(&line, &capacity, file) > 0)
		found = strstr(line, text);
	fclose(file);
	if (!found) {
		free(line);
		return NULL;
	}
	line[strcspn(line, "\n")] = '\0';
	return line;
}

bool file_contains(const char *path, const char *text)
{
	char *line = find_line(path, text);
	bool found = line;

	free(line);
	return found;
}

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

uint64_t lockable_bytes(void)
{
	struct rlimit limit;

	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (limit.rlim_cur == RLIM_INFINITY || can_lock(limit.rlim_cur + getpagesize()))
		return PINBUF_UNLIMITED;
	return limit.rlim_cur;
}

uint64_t cgroup_memory_limit(void)
{
	char *group = find_line("/proc/self/cgroup", "0::/");
	uint64_t lowest = PINBUF_UNLIMITED;

	for (char *end = group ? strchr(group, '\0') : NULL; end; end = strrchr(group, '/')) {
		char path[PATH_MAX], *line;
		uint64_t limit;

		*end = '\0';
		snprintf(path, sizeof(path), "/sys/fs/cgroup%s/memory.max", group + strlen("0::"));
		line = find_line(path, "");
		if (line && !pinbuf_parse_size(line, NULL, &limit) && limit < lowest)
			lowest = limit;
		free(line);
	}
	free(group);
	return lowest;
}
