// SPDX-License-Identifier: MIT
/*
 * Checks two lists of segments. Overlaps are ruled out by the cheapest means that works: bounds and
 * order, then a bitmap of the destination, and only then a sort.
 */
#include <stdlib.h>
#include <string.h>

#include <pinbuf/copy.h>

#include "base/error.h"
#include "copy/lists.h"

#define WORD_BITS 64
#define STACK_WORDS 512
/* A bitmap with more words than this for each segment costs more than a sort. */
#define WORDS_A_SEGMENT 16

/* A bit for each 1 << shift bytes within the bounds. */
struct bitmap {
	uint64_t *words;
	struct pb_bounds bounds;
	unsigned int shift;
};

int pb_check_list(const void *list, size_t count, enum pb_side side)
{
	if (count > PINBUF_MAX_COPY_REGIONS)
		return pb_fail(
			E2BIG,
			"the %s has %zu segments, past PINBUF_MAX_COPY_REGIONS (%d); split the copy",
			pb_side_name(side), count, PINBUF_MAX_COPY_REGIONS);
	if (count && !list)
		return pb_fail(EINVAL,
			       "the %s has %zu segments, but its list is NULL; pass the list",
			       pb_side_name(side), count);
	return 0;
}

/* The bytes of @segment that the copy reaches. Only an empty one, or the last, takes the branch. */
static pb_inline size_t reach(const struct iovec *segment, size_t left)
{
	size_t size = segment->iov_len;

	return unlikely(size - 1 >= left) ? pb_min(size, left) : size;
}

/* A shorter way for equal pages, whose copy in the cache takes little longer than their check. */
static pb_inline bool survey_even(struct pb_segments *segments, size_t bytes, enum pb_side side)
{
	const struct iovec *segment = segments->iov, *end = segment + segments->count;
	uintptr_t first = (uintptr_t)segment->iov_base, low = first, last = first, varying = 0;
	size_t size = segment->iov_len, total;

	if (pb_mul_overflows(size, segments->count, &total) || total != bytes)
		return false;
	while (++segment < end) {
		uintptr_t start = (uintptr_t)segment->iov_base;

		if (segment->iov_len != size)
			return false;
		low = pb_min(low, start);
		last = pb_max(last, start);
		varying |= start ^ first;
	}
	if (last > UINTPTR_MAX - size)
		return false;
	segments->bounds = (struct pb_bounds){ low, last + size };
	segments->even_size = size;
	if (side == PB_DST) {
		segments->varying_bits = varying;
		for (segment = segments->iov + 1; segment < end; segment++)
			if ((uintptr_t)segment->iov_base < (uintptr_t)segment[-1].iov_base + size)
				break;
		segments->ascending = segment == end;
	}
	return true;
}

/* Inlined, so that the source's pass drops what only the destination needs. */
static pb_inline int survey(struct pb_segments *segments, size_t bytes, enum pb_side side)
{
	uintptr_t low = UINTPTR_MAX, high = 0, ones = 0, common_ones = UINTPTR_MAX;
	size_t left = bytes, i;
	bool disordered = false;
	int err = pb_check_list(segments->iov, segments->count, side);

	if (err || (bytes && segments->count && survey_even(segments, bytes, side)))
		return err;
	for (i = 0; left && i < segments->count; i++) {
		uintptr_t start = (uintptr_t)segments->iov[i].iov_base, end;
		size_t size = reach(&segments->iov[i], left);

		if (unlikely(!size))
			continue;
		if (pb_add_overflows(start, size, &end))
			return pb_fail(
				EINVAL,
				"%s segment %zu runs past the end of the address space; check its length",
				pb_side_name(side), i);
		disordered |= start < high;
		low = pb_min(low, start);
		high = pb_max(high, end);
		ones |= start;
		common_ones &= start;
		left -= size;
	}
	if (left)
		return pb_fail(
			EINVAL,
			"the %s holds %zu bytes, and the copy needs %zu; add segments, or copy less",
			pb_side_name(side), bytes - left, bytes);
	segments->count = i;
	segments->bounds = (struct pb_bounds){ pb_min(low, high), high };
	if (side == PB_DST) {
		segments->varying_bits = ones ^ common_ones;
		segments->ascending = !disordered;
	}
	return 0;
}

static pb_inline bool touch_word(uint64_t *word, uint64_t mask, bool mark)
{
	bool clash = *word & mask;

	if (mark)
		*word |= mask;
	return clash;
}

/* True if a bit for the range, which is within the bounds, was set. With @mark, sets them all. */
static pb_inline bool touch(const struct bitmap *map, uintptr_t start, uintptr_t end, bool mark)
{
	size_t first = (start - map->bounds.low) >> map->shift;
	size_t last = (end - 1 - map->bounds.low) >> map->shift;
	uint64_t *word = &map->words[first / WORD_BITS], mask;

	if (first == last)
		return touch_word(word, (uint64_t)1 << (first % WORD_BITS), mark);
	mask = UINT64_MAX << (first % WORD_BITS);
	for (; word < &map->words[last / WORD_BITS]; word++, mask = UINT64_MAX)
		if (touch_word(word, mask, mark))
			return true;
	return touch_word(word, mask & (UINT64_MAX >> (WORD_BITS - 1 - last % WORD_BITS)), mark);
}

static pb_inline bool touch_all(struct bitmap map, struct pb_segments segments, size_t left,
				bool mark)
{
	for (size_t i = 0; i < segments.count; i++) {
		uintptr_t start = (uintptr_t)segments.iov[i].iov_base;
		size_t size = reach(&segments.iov[i], left);
		uintptr_t end = start + size;

		left -= size;
		if (!mark) {
			start = pb_max(start, map.bounds.low);
			end = pb_min(end, map.bounds.high);
		}
		if (start < end && touch(&map, start, end, mark))
			return true;
	}
	return false;
}

/* Marks the destinations. True if two share a bit. */
static bool mark_all(struct bitmap map, struct pb_segments dst, size_t bytes)
{
	if (!dst.even_size || (dst.even_size - 1) >> map.shift)
		return touch_all(map, dst, bytes, true);
	/* Equal pages take one bit each. */
	for (size_t i = 0; i < dst.count; i++) {
		size_t bit = ((uintptr_t)dst.iov[i].iov_base - map.bounds.low) >> map.shift;

		if (touch_word(&map.words[bit / WORD_BITS], (uint64_t)1 << (bit % WORD_BITS), true))
			return true;
	}
	return false;
}

/* A bit stands for the alignment that all destinations share, so two never meet in one by chance. */
static bool bitmap_shows_no_overlap(const struct pb_lists *lists, bool against_sources)
{
	const struct pb_segments *dst = &lists->dst;
	uint64_t on_stack[STACK_WORDS];
	struct bitmap map = { .bounds = dst->bounds };
	size_t words;
	bool clash;

	if (dst->varying_bits)
		map.shift = (unsigned int)__builtin_ctzll(dst->varying_bits);
	words = ((map.bounds.high - 1 - map.bounds.low) >> map.shift) / WORD_BITS + 1;
	if (words > STACK_WORDS && words > WORDS_A_SEGMENT * dst->count)
		return false;
	if (words > STACK_WORDS)
		map.words = calloc(words, sizeof(uint64_t));
	else
		map.words = memset(on_stack, 0, words * sizeof(uint64_t));
	if (!map.words)
		return false;
	clash = mark_all(map, *dst, lists->bytes) ||
		(against_sources && touch_all(map, lists->src, lists->bytes, false));
	if (map.words != on_stack)
		free(map.words);
	return !clash;
}

struct pb_step *pb_lists_steps(const struct pb_lists *lists, size_t *count)
{
	struct pb_step *steps = pb_steps_alloc(lists->dst.count + lists->src.count);
	struct pb_pairing walk = pb_pairing_start(lists);
	size_t made = 0;

	while (steps && walk.left)
		steps[made++] = pb_pairing_next(&walk, walk.left);
	*count = made;
	return steps;
}

static pb_noinline int check_overlaps(const struct pb_lists *lists, bool against_sources)
{
	struct pb_step *steps;
	size_t count;
	int err;

	if (bitmap_shows_no_overlap(lists, against_sources))
		return 0;
	steps = pb_lists_steps(lists, &count);
	if (!steps)
		return -ENOMEM;
	err = pb_steps_check(steps, count, against_sources);
	free(steps);
	return err;
}

int pb_lists_check(struct pb_lists *lists, bool same_space)
{
	int err = survey(&lists->dst, lists->bytes, PB_DST);
	bool against_sources;

	if (!err)
		err = survey(&lists->src, lists->bytes, PB_SRC);
	if (err)
		return err;
	against_sources = same_space && pb_bounds_meet(lists->dst.bounds, lists->src.bounds);
	if (lists->dst.ascending && !against_sources)
		return 0;
	return check_overlaps(lists, against_sources);
}
