/* SPDX-License-Identifier: MIT */
/* What the program's user is told, on standard error. */
#ifndef TOOLS_PRELOAD_REPORT_H
#define TOOLS_PRELOAD_REPORT_H

#include <stddef.h>

__attribute__((format(printf, 1, 2))) void report(const char *format, ...);
__attribute__((noreturn)) void report_and_abort(const char *message);

/* Counts a block from the pinned heap. */
void report_pinned(const void *ptr, size_t size);

/* Counts a block that was in range and came from the system. The first is reported. */
void report_miss(size_t size);

/* Reports the first block that the program was refused. */
void report_refusal(void);

/* Asks for a summary of the counts. */
void report_at_exit(void);

/* Prints the summary now, with the reason, if one was asked for. Nothing is said after this. */
void report_early_end(const char *reason);

/* In a forked child. */
void report_reset(void);

#endif
