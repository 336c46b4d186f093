// SPDX-License-Identifier: MIT
/* A radix sort of steps. It takes the highest digit first, so that the rest happens in cache. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/error.h"
#include "copy/step.h"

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
	size_t size;
	void *steps = NULL;

	if (!pb_mul_overflows(pb_max(count, 1), sizeof(struct pb_step), &size))
		steps = malloc(size);
	if (!steps)
		(void)pb_fail_books();
	return steps;
}

static size_t digit_of(const struct pb_step *step, const struct digit *digit)
{
	return (pb_step_start(step, digit->side) - digit->low) >> digit->shift;
}

/* Spreads the addresses that occur over about a bucket a step. False if they are in order. */
static bool choose_digit(const struct pb_step *steps, size_t count, struct digit *digit)
{
	unsigned int bits = pb_min(pb_log2(count) + 1, DIGIT_BITS);
	uintptr_t low = UINTPTR_MAX, high = 0;
	bool disordered = false;

	for (size_t i = 0; i < count; i++) {
		uintptr_t start = pb_step_start(&steps[i], digit->side);

		disordered |= start < high;
		low = pb_min(low, start);
		high = pb_max(high, start);
	}
	if (!disordered)
		return false;
	digit->low = low;
	digit->shift = pb_max(pb_log2(high - low) + 1, bits) - bits;
	digit->buckets = ((high - low) >> digit->shift) + 1;
	return true;
}

/* Out of line, to keep its table off the stack of the recursion. */
static pb_noinline void distribute(const struct pb_step *from, struct pb_step *to, size_t count,
				   struct digit digit)
{
	uint32_t places[1 << DIGIT_BITS];
	uint32_t place = 0;

	memset(places, 0, digit.buckets * sizeof(places[0]));
	for (size_t i = 0; i < count; i++)
		places[digit_of(&from[i], &digit)]++;
	for (size_t bucket = 0; bucket < digit.buckets; bucket++) {
		uint32_t size = places[bucket];

		places[bucket] = place;
		place += size;
	}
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
	struct digit digit = { .side = by };
	size_t sorted = 0;

	if (count <= FEW_STEPS || !choose_digit(steps, count, &digit)) {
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
