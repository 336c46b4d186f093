/* SPDX-License-Identifier: MIT */
/* Leaving the heap alone for a while after it has failed. */
#ifndef TOOLS_PRELOAD_PAUSE_H
#define TOOLS_PRELOAD_PAUSE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

uint64_t pause_clock_ns(void);

/* The heap was asked for @size at @start_ns, and has failed. */
void pause_begin(size_t size, uint64_t start_ns);

bool pause_forbids(size_t size, uint64_t now_ns);

void pause_note_alloc(size_t size);
void pause_note_free(size_t size);

#endif
