// SPDX-License-Identifier: MIT
/* Statistics as JSON. */
#include <stdio.h>
#include <stdlib.h>

#include <pinbuf/scratch.h>

#include "alloc/stats.h"
#include "base/error.h"

/* More than the longest text of one heap, or of the process without its heaps. */
#define OBJECT_ROOM 1024

struct field {
	const char *key;
	uint64_t value;
};

/* clang-format off */
#define FIELD(name) { #name, stats->name }
/* clang-format on */

static char *put_fields(char *at, const struct field *fields, size_t count)
{
	for (size_t i = 0; i < count; i++)
		at += sprintf(at, "%s\"%s\":%ju", i ? "," : "", fields[i].key,
			      (uintmax_t)fields[i].value);
	return at;
}

static char *put_counts(char *at, const struct pinbuf_stats *stats)
{
	const struct field fields[] = {
		FIELD(live_bytes),	FIELD(peak_live_bytes), FIELD(held_bytes),
		FIELD(peak_held_bytes), FIELD(idle_bytes),	FIELD(metadata_bytes),
		FIELD(live_blocks),	FIELD(regions),		FIELD(allocations),
		FIELD(frees),		FIELD(failures),
	};

	return put_fields(at, fields, ARRAY_SIZE(fields));
}

static char *put_scratch(char *at, const struct pinbuf_scratch_stats *stats)
{
	const struct field fields[] = {
		FIELD(pool_bytes),     FIELD(outside_bytes), FIELD(overhead_bytes),
		FIELD(pending_blocks), FIELD(grows),	     FIELD(pools),
	};

	return put_fields(at, fields, ARRAY_SIZE(fields));
}

static char *put_heap(char *at, struct pinbuf_heap *heap)
{
	struct pinbuf_stats stats;

	at += sprintf(at, "{\"name\":\"");
	/* A name is printable UTF-8 already. */
	for (const char *name = heap->style.name; *name; name++) {
		if (*name == '"' || *name == '\\')
			*at++ = '\\';
		*at++ = *name;
	}
	at += sprintf(at, "\",\"memory\":\"%s\",",
		      heap->style.memory == PINBUF_MEMORY_SHARED ? "shared" : "private");
	pb_stats_read(heap, &stats);
	at = put_counts(at, &stats);
	return at + sprintf(at, "}");
}

static void put_process(char *at, const struct pinbuf_scratch_stats *scratch)
{
	struct pinbuf_stats stats;

	pb_stats_read(NULL, &stats);
	at = put_counts(at + sprintf(at, "{"), &stats);
	at += sprintf(at, ",\"heaps\":[");
	for (unsigned int id = 0; id < pb_heap_count; id++)
		if (pb_heaps[id]->users)
			at = put_heap(at + sprintf(at, "%s", id ? "," : ""), pb_heaps[id]);
	at = put_scratch(at + sprintf(at, "],\"scratch\":{"), scratch);
	sprintf(at, "}}");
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
