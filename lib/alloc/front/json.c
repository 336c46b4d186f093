// SPDX-License-Identifier: MIT
/* Statistics as JSON, from fixed templates. */
#include <inttypes.h>
#include <stdio.h>

#include <pinbuf/scratch.h>

#include "alloc/heap/heap.h"
#include "base/error.h"

/* More than the longest text of one heap, or of the process without its heaps. */
#define OBJECT_ROOM 1024

#define FIELD(name) "\"" #name "\":%" PRIu64

/* clang-format off */
static char *put_counts(char *at, struct pinbuf_heap *heap)
{
	struct pinbuf_stats s;

	pb_stats_read(heap, &s);
	return at + sprintf(at, FIELD(live_bytes) "," FIELD(peak_live_bytes) "," FIELD(held_bytes) ","
			    FIELD(peak_held_bytes) "," FIELD(idle_bytes) "," FIELD(metadata_bytes) ","
			    FIELD(live_blocks) "," FIELD(regions) "," FIELD(allocations) ","
			    FIELD(frees) "," FIELD(failures),
			    s.live_bytes, s.peak_live_bytes, s.held_bytes,
			    s.peak_held_bytes, s.idle_bytes, s.metadata_bytes,
			    s.live_blocks, s.regions, s.allocations, s.frees, s.failures);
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

static void put_process(char *at, const struct pinbuf_scratch_stats *s)
{
	struct pinbuf_heap *heap;

	at = put_counts(at + sprintf(at, "{"), NULL);
	at += sprintf(at, ",\"heaps\":[");
	pb_for_each_heap(heap)
		if (heap->users)
			at = put_heap(at + sprintf(at, "%s", heap->id ? "," : ""), heap);
	sprintf(at, "],\"scratch\":{" FIELD(pool_bytes) "," FIELD(outside_bytes) ","
		FIELD(overhead_bytes) "," FIELD(pending_blocks) "," FIELD(grows) "," FIELD(pools) "}}",
		s->pool_bytes, s->outside_bytes, s->overhead_bytes, s->pending_blocks, s->grows, s->pools);
}
/* clang-format on */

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
