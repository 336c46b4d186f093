// SPDX-License-Identifier: MIT
/* Range sets: a skip list, ordered by start, for each power of two of length. */
#include "base/ranges.h"

/*
 * Within a class no range is twice as long as another, so those that reach an address all start
 * in a short window before it, however the ranges overlap.
 */
static unsigned int class_of(const struct pb_range *range)
{
	return pb_log2(range->end - range->start);
}

/* A quarter of each level reaches the next. The node's address serves as the dice. */
static int height_of(const struct pb_range *range)
{
	uint64_t dice = (uintptr_t)range * 0x9e3779b97f4a7c15ULL;

	dice = (dice ^ dice >> 29) * 0xbf58476d1ce4e5b9ULL;
	return 1 + (int)pb_min((size_t)__builtin_clzll(dice | 1) / 2, PB_RANGE_LEVELS - 1);
}

/* Moves along one level to the last node before (@start, @tie). Addresses order equal starts. */
static struct pb_range *advance(struct pb_range *at, int level, uintptr_t start, uintptr_t tie)
{
	for (;;) {
		struct pb_range *next = pb_acquire(&at->next[level]);

		if (!next || next->start > start ||
		    (next->start == start && (uintptr_t)next >= tie))
			return at;
		at = next;
	}
}

static void find_before(struct pb_range *at, const struct pb_range *range,
			struct pb_range *before[PB_RANGE_LEVELS])
{
	for (int level = PB_RANGE_LEVELS - 1; level >= 0; level--) {
		at = advance(at, level, range->start, (uintptr_t)range);
		before[level] = at;
	}
}

void pb_ranges_add(struct pb_ranges *set, struct pb_range *range)
{
	struct pb_range *before[PB_RANGE_LEVELS];
	unsigned int class = class_of(range);
	int height = height_of(range);

	find_before(&set->heads[class], range, before);
	/* From the bottom, so that a reader can go down from wherever it meets the node. */
	for (int level = 0; level < height; level++) {
		pb_store(&range->next[level], pb_load(&before[level]->next[level]));
		pb_publish(&before[level]->next[level], range);
	}
	pb_store(&set->used_classes, pb_load(&set->used_classes) | 1ULL << class);
}

void pb_ranges_remove(struct pb_ranges *set, struct pb_range *range)
{
	struct pb_range *before[PB_RANGE_LEVELS];
	unsigned int class = class_of(range);

	find_before(&set->heads[class], range, before);
	for (int level = height_of(range) - 1; level >= 0; level--)
		pb_publish(&before[level]->next[level], pb_load(&range->next[level]));
	if (!pb_load(&set->heads[class].next[0]))
		pb_store(&set->used_classes, pb_load(&set->used_classes) & ~(1ULL << class));
}

int pb_ranges_visit(struct pb_ranges *set, uintptr_t start, uintptr_t end,
		    int (*visit)(struct pb_range *range, void *context), void *context)
{
	for (uint64_t left = pb_load(&set->used_classes); left; left &= left - 1) {
		int class = __builtin_ctzll(left);
		uint64_t longest = (2ULL << class) - 1;
		uintptr_t window = start > longest ? start - (uintptr_t)longest : 0;
		struct pb_range *at = &set->heads[class];

		for (int level = PB_RANGE_LEVELS - 1; level >= 0; level--)
			at = advance(at, level, window, 0);
		for (at = pb_acquire(&at->next[0]); at && at->start < end;
		     at = pb_acquire(&at->next[0])) {
			int result = at->end > start ? visit(at, context) : 0;

			if (result)
				return result;
		}
	}
	return 0;
}
