/* SPDX-License-Identifier: MIT */
/* The kernel's figures in /proc and /sys. These calls may run inside malloc(), and use no stream. */
#ifndef PB_BASE_FIGURES_H
#define PB_BASE_FIGURES_H

#include "base/util.h"

#define PB_FIGURES_SIZE 4096

/* A name under which @fd can be opened or linked again, if /proc is there. */
struct pb_fd_path {
	char text[40];
};

struct pb_fd_path pb_fd_path(int fd);

/* Reads the start of the file whose path @format gives. @text is empty if it cannot be read. */
pb_printf(2, 3) char *pb_read_figures(char text[PB_FIGURES_SIZE], const char *format, ...);

/* The number after the first @key in @text; @otherwise if there is none, as with "max". */
uint64_t pb_figure(const char *text, const char *key, uint64_t otherwise);

/* Sets the bits that a list such as "0-3,8" names, all below @count. Returns its end, or NULL. */
const char *pb_parse_list(const char *text, unsigned long *bits, unsigned int count);

#endif
