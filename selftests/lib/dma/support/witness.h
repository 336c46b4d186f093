/* SPDX-License-Identifier: GPL-2.0 */
/* Where pages are, as the kernel tells it without the module or the library. */
#ifndef SELFTESTS_DMA_WITNESS_H
#define SELFTESTS_DMA_WITNESS_H

#include <stdbool.h>
#include <stdint.h>
#include <unistd.h>

#define PAGE ((size_t)getpagesize())

/* From /proc/self/pagemap, so only for root. 0 for a byte that is not mapped in. */
uint64_t physical_address(const void *ptr);

/* Whether pinbuf_extents() gives the list that merging the range's pages one by one does. */
bool extents_match_pagemap(const void *ptr, size_t size);

/* By move_pages(). */
size_t bytes_on_node(const void *ptr, size_t size, int node);

/* The number after @key in the first 4 KiB of a file, or -1. */
long long number_in(const char *path, const char *key);

int count_descriptors(void);

#endif
