/* SPDX-License-Identifier: MIT */
/* Reading the text files of /proc and /sys. @directory is a descriptor, or AT_FDCWD. */
#ifndef TOOLS_PINBUF_PROCFS_H
#define TOOLS_PINBUF_PROCFS_H

#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define MODULE_PARAMETERS "/sys/module/pinbuf/parameters/"
#define MODULE_COUNTERS "/sys/class/misc/pinbuf/"

/* fopen() for reading. */
FILE *open_in(int directory, const char *name);

/* The first line that starts with @key, without its newline, for free(); or NULL. */
char *read_line(int directory, const char *name, const char *key);

/* The number after @key in that line: PINBUF_UNLIMITED for a word, such as "max". */
bool read_number(int directory, const char *name, const char *key, uint64_t *number);

/* Whether some line of the file holds @text. */
bool file_contains(const char *path, const char *text);

#endif
