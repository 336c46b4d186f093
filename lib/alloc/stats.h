/* SPDX-License-Identifier: MIT */
/* Adding up the threads' counts. */
#ifndef PB_ALLOC_STATS_H
#define PB_ALLOC_STATS_H

#include <pinbuf/stats.h>

#include "alloc/cache.h"

/* Moves @counts into the sums of @heap and of the process. */
void pb_counts_fold(struct pb_counts *counts, struct pinbuf_heap *heap);

/* Keeps the counts of a heap that is gone, and clears them for the next. Needs the lock. */
void pb_stats_close(struct pinbuf_heap *heap);

/* Reads one heap, or all if @heap is NULL. The threads are paused. */
void pb_stats_read(struct pinbuf_heap *heap, struct pinbuf_stats *stats);

#endif
