// SPDX-License-Identifier: GPL-2.0
/* Any two lists, anywhere in the address space, against a planner that compares every pair. */
#undef NDEBUG
#include <assert.h>
#include <errno.h>

#include <pinbuf/pinbuf.h>

#define MOST_REGIONS 64
#define MOST_STEPS (2 * MOST_REGIONS)
#define RECORD 4

enum {
	SRC,
	DST
};

struct model_step {
	uintptr_t start[2];
	size_t size;
};

struct copy {
	struct iovec regions[2][MOST_REGIONS];
	size_t count[2], bytes;
	struct model_step steps[MOST_STEPS];
	size_t step_count;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A record is a side and a scale, a start and a length. Inverting a start puts it near the top. */
static void parse(struct copy *copy, const uint8_t *data, size_t size)
{
	size_t total[2] = { 0 };

	for (const uint8_t *at = data + 1; at + RECORD <= data + size; at += RECORD) {
		unsigned int side = at[0] & 1, scale = (at[0] >> 2) % (8 * sizeof(uintptr_t));
		uintptr_t start = (uintptr_t)(at[1] << 8 | at[2]) << scale;
		size_t length = (size_t)at[3] << scale;

		if (copy->count[side] == MOST_REGIONS)
			continue;
		copy->regions[side][copy->count[side]++] =
			(struct iovec){ (void *)(at[0] & 2 ? ~start : start), length };
		total[side] += length;
	}
	copy->bytes = (total[SRC] < total[DST] ? total[SRC] : total[DST]) + 1 - data[0];
}

/* False if a side is too short, or leaves the address space. */
static bool cut(struct copy *copy)
{
	size_t index[2] = { 0 }, used[2] = { 0 };

	for (size_t left = copy->bytes; left;) {
		struct model_step step = { .size = left };

		for (int side = SRC; side <= DST; side++) {
			const struct iovec *regions = copy->regions[side];

			while (index[side] < copy->count[side] &&
			       used[side] == regions[index[side]].iov_len) {
				index[side]++;
				used[side] = 0;
			}
			if (index[side] == copy->count[side])
				return false;
			step.start[side] = (uintptr_t)regions[index[side]].iov_base + used[side];
			if (step.size > regions[index[side]].iov_len - used[side])
				step.size = regions[index[side]].iov_len - used[side];
		}
		if (step.size > UINTPTR_MAX - step.start[SRC] ||
		    step.size > UINTPTR_MAX - step.start[DST])
			return false;
		used[SRC] += step.size;
		used[DST] += step.size;
		left -= step.size;
		copy->steps[copy->step_count++] = step;
	}
	return true;
}

static bool writes_over(const struct model_step *step, const struct model_step *other, int side)
{
	return step->start[DST] < other->start[side] + other->size &&
	       other->start[side] < step->start[DST] + step->size;
}

static bool has_overlap(const struct copy *copy)
{
	for (size_t i = 0; i < copy->step_count; i++)
		for (size_t j = 0; j < copy->step_count; j++)
			if (writes_over(&copy->steps[i], &copy->steps[j], SRC) ||
			    (i != j && writes_over(&copy->steps[i], &copy->steps[j], DST)))
				return true;
	return false;
}

/* The bytes of the model's steps that lie within @step, on both sides alike. */
static size_t bytes_within(const struct copy *copy, const struct pinbuf_step *step)
{
	size_t bytes = 0;

	for (size_t i = 0; i < copy->step_count; i++) {
		size_t offset = copy->steps[i].start[DST] - (uintptr_t)step->dst;

		if (offset < step->size &&
		    copy->steps[i].start[SRC] - (uintptr_t)step->src == offset)
			bytes += copy->steps[i].size;
	}
	return bytes;
}

static void check_plan(const struct copy *copy, const struct pinbuf_plan *plan)
{
	struct pinbuf_step steps[MOST_STEPS];
	size_t count = pinbuf_plan_steps(plan, 0, steps, sizeof(steps) / sizeof(steps[0])),
	       bytes = 0;

	assert(count == pinbuf_plan_count(plan));
	for (size_t i = 0; i < count; i++) {
		assert(steps[i].size && steps[i].size == bytes_within(copy, &steps[i]));
		bytes += steps[i].size;
		for (size_t j = i + 1; j < count; j++) {
			assert((uintptr_t)steps[j].src >= (uintptr_t)steps[i].src);
			assert(steps[j].dst != steps[i].dst);
			assert((uintptr_t)steps[j].src != (uintptr_t)steps[i].src + steps[i].size ||
			       (uintptr_t)steps[j].dst != (uintptr_t)steps[i].dst + steps[i].size);
		}
	}
	assert(bytes == copy->bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct copy copy = { 0 };
	struct pinbuf_plan *plan;
	bool valid;

	if (!size)
		return 0;
	parse(&copy, data, size);
	valid = cut(&copy) && !has_overlap(&copy);
	plan = pinbuf_plan_new(copy.regions[DST], copy.count[DST], copy.regions[SRC],
			       copy.count[SRC], copy.bytes, NULL);
	assert(valid ? plan != NULL : !plan && errno == EINVAL);
	if (plan)
		check_plan(&copy, plan);
	pinbuf_plan_unref(plan);
	return 0;
}
