/* SPDX-License-Identifier: MIT */
/* The name in a directory that a path leads to, whether or not a file has it yet. */
#ifndef PB_FILE_ENTRY_H
#define PB_FILE_ENTRY_H

#include <limits.h>
#include <stdbool.h>

struct pb_entry {
	int directory; /* opened with O_PATH, unless it is negative */
	bool in_proc; /* a link there stands for an open file, and is not followed */
	char name[NAME_MAX + 1];
};

/* Asked at each entry on the way. False stops there, even at a symbolic link. */
typedef bool (*pb_entry_fn)(const struct pb_entry *entry, void *context);

/* Sets errno, but no message, if it is false. @go_on may be NULL. Close the entry either way. */
bool pb_entry_find(struct pb_entry *entry, const char *path, pb_entry_fn go_on, void *context);

/* Keeps errno. A second call does nothing. */
void pb_entry_close(struct pb_entry *entry);

#endif
