// SPDX-License-Identifier: MIT
/* Statistics as JSON, from fixed templates. */
#include <inttypes.h>
#include <stdio.h>

#include <pinbuf/scratch.h>

#include "alloc/heap/heap.h"
#include "alloc/heap/stats.h"
#include "base/error.h"

/* More than the longest text of one heap, or of the process without its heaps. */
#define OBJECT_ROOM 1024

#define PUT(at, stats, field, end) \
	((at) += sprintf(at, "\"" #field "\":%" PRIu64 end, (stats).field))

static char *put_counts(char *at, struct pinbuf_heap *heap)
{
	struct pinbuf_stats stats;

	pb_stats_read(heap, &stats);
	PUT(at, stats, live_bytes, ",");
	PUT(at, stats, peak_live_bytes, ",");
	PUT(at, stats, held_bytes, ",");
	PUT(at, stats, peak_held_bytes, ",");
	PUT(at, stats, idle_bytes, ",");
	PUT(at, stats, metadata_bytes, ",");
	PUT(at, stats, live_blocks, ",");
	PUT(at, stats, regions, ",");
	PUT(at, stats, allocations, ",");
	PUT(at, stats, frees, ",");
	return PUT(at, stats, failures, "");
}

static char *put_heap(char *at, struct pinbuf_heap *heap)
{
	at += sprintf(at, "{\"name\":\"");
	/* A name is printable UTF-8 already. */
	for (const char *name = heap->style.name; *name; name++)
		at += sprintf(at, "%s%c", *name == '"' || *name == '\\' ? "\\" : "", *name);
	at += sprintf(at, "\",\"memory\":\"%s\",",
		      heap->style.memory == PINBUF_MEMORY_SHARED ? "shared" : "private");
	at = put_counts(at, heap);
	return at + sprintf(at, "}");
}

static void put_process(char *at, const struct pinbuf_scratch_stats *scratch)
{
	struct pinbuf_heap *heap;

	at = put_counts(at + sprintf(at, "{"), NULL);
	at += sprintf(at, ",\"heaps\":[");
	pb_for_each_heap(heap)
		if (heap->users)
			at = put_heap(at + sprintf(at, "%s", heap->id ? "," : ""), heap);
	at += sprintf(at, "],\"scratch\":{");
	PUT(at, *scratch, pool_bytes, ",");
	PUT(at, *scratch, outside_bytes, ",");
	PUT(at, *scratch, overhead_bytes, ",");
	PUT(at, *scratch, pending_blocks, ",");
	PUT(at, *scratch, grows, ",");
	PUT(at, *scratch, pools, "}}");
}

char *pinbuf_stats_json(struct pinbuf_heap *heap)
{
	struct pinbuf_scratch_stats scratch = { .struct_size = sizeof(scratch) };
	char *text;

	pinbuf_default_heap(PINBUF_MEMORY_DEFAULT);
	pinbuf_get_scratch_stats(&scratch);
	pb_pause_threads();
	text = pb_zalloc((heap ? 1 : (size_t)pb_heap_count + 1) * OBJECT_ROOM);
	if (text && heap)
		put_heap(text, heap);
	else if (text)
		put_process(text, &scratch);
	pb_resume_threads();
	return text;
}
