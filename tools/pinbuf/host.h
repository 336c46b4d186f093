/* SPDX-License-Identifier: MIT */
/* Facts about the machine and this process, from /proc and /sys. */
#ifndef TOOLS_PINBUF_HOST_H
#define TOOLS_PINBUF_HOST_H

#include <stdbool.h>
#include <stdint.h>

/* Whether some line of the file holds @text. */
bool file_contains(const char *path, const char *text);

/* The bytes that mlock() will take: PINBUF_UNLIMITED too if the process may ignore its limit. */
uint64_t lockable_bytes(void);

/* The lowest memory.max from this process's cgroup up, or PINBUF_UNLIMITED. */
uint64_t cgroup_memory_limit(void);

#endif
