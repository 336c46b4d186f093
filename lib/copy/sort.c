// SPDX-License-Identifier: MIT
/* A radix sort of steps. It takes the highest digit first, so that the rest happens in cache. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/error.h"
#include "copy/lists.h"

#define DIGIT_BITS 10
#define FEW_STEPS 16

/* The digit of an address is (address - low) >> shift, which is below buckets. */
struct digit {
	enum pb_side side;
	uintptr_t low;
	unsigned int shift;
	size_t buckets;
};

struct pb_step *pb_steps_alloc(size_t count)
{
	char *memory = NULL;
	size_t size;

	if (!pb_mul_overflows(pb_max(count, 1), sizeof(struct pb_step), &size))
		memory = malloc(size);
	if (!memory) {
		(void)pb_fail_metadata();
	} else if (size >= 4 * pb_huge_size()) {
		size_t skip = -(uintptr_t)memory % pb_huge_size();

		/* Page faults and TLB misses would otherwise cost a large plan more than its sort. */
		madvise(memory + skip, pb_align_down(size - skip, pb_huge_size()), MADV_HUGEPAGE);
	}
	return (struct pb_step *)memory;
}

static size_t digit_of(const struct pb_step *step, const struct digit *digit)
{
	return (pb_step_start(step, digit->side) - digit->low) >> digit->shift;
}

/* Spreads the addresses from @low to @high, inclusive, over about a bucket for each step. */
static struct digit digit_between(uintptr_t low, uintptr_t high, size_t count, enum pb_side side)
{
	unsigned int bits = pb_min(pb_log2(count) + 1, DIGIT_BITS);
	unsigned int shift = pb_max(pb_log2((high - low) | 1) + 1, bits) - bits;

	return (struct digit){ side, low, shift, ((high - low) >> shift) + 1 };
}

/* False if the steps are in order already. */
static bool choose_digit(const struct pb_step *steps, size_t count, enum pb_side by,
			 struct digit *digit)
{
	uintptr_t low = UINTPTR_MAX, high = 0;
	bool disordered = false;

	for (size_t i = 0; i < count; i++) {
		uintptr_t start = pb_step_start(&steps[i], by);

		disordered |= start < high;
		low = pb_min(low, start);
		high = pb_max(high, start);
	}
	*digit = digit_between(low, high, count, by);
	return disordered;
}

/* Turns each bucket's size into its start. Returns the largest size. */
static size_t sizes_to_places(uint32_t *places, size_t buckets)
{
	uint32_t place = 0, largest = 0;

	for (size_t bucket = 0; bucket < buckets; bucket++) {
		uint32_t size = places[bucket];

		places[bucket] = place;
		place += size;
		largest = pb_max(largest, size);
	}
	return largest;
}

/* Out of line, to keep its table off the stack of the recursion. */
static pb_noinline void distribute(const struct pb_step *from, struct pb_step *to, size_t count,
				   struct digit digit)
{
	uint32_t places[1 << DIGIT_BITS];

	memset(places, 0, digit.buckets * sizeof(places[0]));
	for (size_t i = 0; i < count; i++)
		places[digit_of(&from[i], &digit)]++;
	sizes_to_places(places, digit.buckets);
	for (size_t i = 0; i < count; i++)
		to[places[digit_of(&from[i], &digit)]++] = from[i];
}

/* @to may be @from. */
static void insert_each(const struct pb_step *from, struct pb_step *to, size_t count,
			enum pb_side by)
{
	for (size_t i = 0; i < count; i++) {
		struct pb_step step = from[i];
		size_t at = i;

		for (; at && pb_step_start(&to[at - 1], by) > pb_step_start(&step, by); at--)
			to[at] = to[at - 1];
		to[at] = step;
	}
}

/* Sorts @steps into @result, which is either @steps or @other. Each level uses up 5 bits or more. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static void sort(struct pb_step *steps, struct pb_step *other, struct pb_step *result, size_t count,
		 enum pb_side by)
{
	struct digit digit;
	size_t sorted = 0;

	if (count <= FEW_STEPS || !choose_digit(steps, count, by, &digit)) {
		insert_each(steps, result, count, by);
		return;
	}
	distribute(steps, other, count, digit);
	/* Small buckets are left for one insertion sort, in which no step moves far. */
	for (size_t start = 0, end; start + FEW_STEPS < count; start = end) {
		size_t bucket = digit_of(&other[start], &digit);

		end = start + 1;
		if (digit_of(&other[start + FEW_STEPS], &digit) != bucket)
			continue;
		while (end < count && digit_of(&other[end], &digit) == bucket)
			end++;
		insert_each(other + sorted, result + sorted, start - sorted, by);
		sort(other + start, steps + start, result + start, end - start, by);
		sorted = end;
	}
	insert_each(other + sorted, result + sorted, count - sorted, by);
}

void pb_steps_sort(struct pb_step *steps, struct pb_step *spare, size_t count, enum pb_side by)
{
	sort(steps, spare, steps, count, by);
}

static size_t count_into_buckets(struct pb_pairing walk, uint32_t *sizes, struct digit digit)
{
	size_t count = 0;

	memset(sizes, 0, digit.buckets * sizeof(sizes[0]));
	for (; walk.left; count++) {
		struct pb_step step = pb_pairing_next(&walk, walk.left);

		sizes[digit_of(&step, &digit)]++;
	}
	return count;
}

static void cut_into_buckets(struct pb_pairing walk, struct pb_step *steps, uint32_t *places,
			     struct digit digit)
{
	while (walk.left) {
		struct pb_step step = pb_pairing_next(&walk, walk.left);

		steps[places[digit_of(&step, &digit)]++] = step;
	}
}

/* Each step is written straight to its bucket, so only a bucket's worth of spare room is needed. */
struct pb_step *pb_lists_sorted_steps(const struct pb_lists *lists, size_t *count)
{
	struct digit digit = digit_between(lists->src.bounds.low, lists->src.bounds.high - 1,
					   (lists->src.count + lists->dst.count) / 2 + 1, PB_SRC);
	uint32_t places[1 << DIGIT_BITS];
	struct pb_step *steps, *spare;

	*count = count_into_buckets(pb_pairing_start(lists), places, digit);
	steps = pb_steps_alloc(*count);
	spare = pb_steps_alloc(sizes_to_places(places, digit.buckets));
	if (!steps || !spare) {
		free(spare);
		free(steps);
		return NULL;
	}
	cut_into_buckets(pb_pairing_start(lists), steps, places, digit);
	for (size_t bucket = 0, start = 0; bucket < digit.buckets; start = places[bucket++])
		pb_steps_sort(steps + start, spare, places[bucket] - start, PB_SRC);
	free(spare);
	return steps;
}
