/* SPDX-License-Identifier: MIT */
/*
 * Streaming stores, which write whole cache lines without reading them first. The file that
 * includes this one defines TARGET, and stream_line(), which copies a line to an aligned address.
 */
#include <string.h>

#define LINE ((size_t)PB_CACHE_LINE)
/* How far the fetching runs ahead of the copying. */
#define AHEAD_BYTES ((size_t)4096)

/* The hardware cannot foresee the jump to a step. */
static pb_inline void fetch_edges(const struct pb_step *step)
{
	/* A line that is written in part has to be read. */
	if (step->dst % LINE)
		__builtin_prefetch((const void *)step->dst, 1);
	if ((step->dst + step->size) % LINE)
		__builtin_prefetch((const void *)(step->dst + step->size), 1);
	if (step->src % LINE && step->size <= AHEAD_BYTES)
		__builtin_prefetch((const void *)(step->src + step->size - 1));
}

/* Near its end, it fetches the start of a @later step. */
static pb_inline TARGET void stream_step(const struct pb_step *step, const struct pb_step *later)
{
	size_t head = pb_min(-step->dst % LINE, step->size);
	size_t end = head + pb_align_down(step->size - head, LINE);
	size_t ahead = pb_min(AHEAD_BYTES, end - head);
	const char *src = (const char *)step->src, *wanted = (const char *)later->src;
	char *dst = (char *)step->dst;
	size_t at = head;

	fetch_edges(later);
	if (head)
		memcpy(dst, src, head);
	for (; at < end - ahead; at += LINE) {
		__builtin_prefetch(src + at + AHEAD_BYTES);
		stream_line(dst + at, src + at);
	}
	for (; at < end; at += LINE, wanted += LINE) {
		__builtin_prefetch(wanted);
		stream_line(dst + at, src + at);
	}
	if (head || end < step->size) {
		__builtin_prefetch(wanted);
		memcpy(dst + end, src + end, step->size - end);
	}
}

static TARGET void stream(const struct pb_step *steps, size_t count)
{
	/* Neighbours are mostly of a size. */
	size_t lead = 1 + (2 * AHEAD_BYTES - 1) / pb_max(steps->size, 2 * LINE);

	for (size_t i = 0; i < count; i++)
		stream_step(&steps[i], &steps[pb_min(i + lead, count - 1)]);
}
