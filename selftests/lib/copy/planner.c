// SPDX-License-Identifier: GPL-2.0
/* The planner's arithmetic. None of these addresses is ever touched. */
#include "copy/step.h"
#include "support/copying.h"

#include "common/test.h"

#define ARENA KiB(16)

struct known_side {
	size_t count, length;
	uintptr_t starts[4];
};

/* Lists of steps end at one of size 0. */
static const struct known {
	struct known_side src, dst;
	size_t bytes;
	struct pb_step steps[5], merged[4];
} known[] = {
	/* clang-format off */
	{ { 2, 16, { 0, 16 } }, { 2, 16, { 64, 80 } }, 32,
	  { { 0, 64, 16 }, { 16, 80, 16 } }, { { 0, 64, 32 } } },
	{ { 2, 16, { 0, 16 } }, { 4, 8, { 64, 72, 80, 88 } }, 32,
	  { { 0, 64, 8 }, { 8, 72, 8 }, { 16, 80, 8 }, { 24, 88, 8 } }, { { 0, 64, 32 } } },
	{ { 4, 8, { 0, 8, 16, 24 } }, { 2, 16, { 64, 80 } }, 32,
	  { { 0, 64, 8 }, { 8, 72, 8 }, { 16, 80, 8 }, { 24, 88, 8 } }, { { 0, 64, 32 } } },
	{ { 2, 16, { 0, 16 } }, { 2, 12, { 64, 76 } }, 24,
	  { { 0, 64, 12 }, { 12, 76, 4 }, { 16, 80, 8 } }, { { 0, 64, 24 } } },
	{ { 2, 12, { 0, 12 } }, { 2, 16, { 64, 80 } }, 24,
	  { { 0, 64, 12 }, { 12, 76, 4 }, { 16, 80, 8 } }, { { 0, 64, 24 } } },
	{ { 2, 11, { 0, 16 } }, { 2, 13, { 64, 80 } }, 16,
	  { { 0, 64, 11 }, { 16, 75, 2 }, { 18, 80, 3 } },
	  { { 0, 64, 11 }, { 16, 75, 2 }, { 18, 80, 3 } } },
	{ { 2, 12, { 0, 16 } }, { 2, 12, { 64, 80 } }, 24,
	  { { 0, 64, 12 }, { 16, 80, 12 } }, { { 0, 64, 12 }, { 16, 80, 12 } } },
	{ { 2, 16, { 16, 0 } }, { 2, 16, { 80, 64 } }, 32,
	  { { 16, 80, 16 }, { 0, 64, 16 } }, { { 0, 64, 32 } } },
	/* One source to two places: sorting by source alone would keep the halves apart. */
	{ { 4, 8, { 0, 0, 8, 8 } }, { 4, 8, { 64, 96, 72, 104 } }, 32,
	  { { 0, 64, 8 }, { 0, 96, 8 }, { 8, 72, 8 }, { 8, 104, 8 } },
	  { { 0, 64, 16 }, { 0, 96, 16 } } },
	/* clang-format on */
};

static struct pinbuf_plan *plan_known(const struct known *row, uint64_t flags)
{
	struct iovec dst[4], src[4];

	for (size_t i = 0; i < 4; i++) {
		dst[i] = (struct iovec){ AT(row->dst.starts[i]), row->dst.length };
		src[i] = (struct iovec){ AT(row->src.starts[i]), row->src.length };
	}
	return pinbuf_plan_new(dst, row->dst.count, src, row->src.count, row->bytes,
			       PLAN_FLAGS(flags));
}

/* Drops @plan. */
static bool has_steps(struct pinbuf_plan *plan, const struct pb_step *wanted)
{
	struct pinbuf_step step;
	bool same = plan;
	size_t i;

	for (i = 0; same && wanted[i].size; i++)
		same = pinbuf_plan_steps(plan, i, &step, 1) == 1 && step.src == AT(wanted[i].src) &&
		       step.dst == AT(wanted[i].dst) && step.size == wanted[i].size;
	same &= pinbuf_plan_count(plan) == i && !pinbuf_plan_steps(plan, i, &step, 1);
	pinbuf_plan_unref(plan);
	return same;
}

TEST(known_lists_give_known_steps)
{
	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		EXPECT_TRUE(has_steps(plan_known(&known[i], PINBUF_PLAN_UNMERGED), known[i].steps))
		TH_LOG("steps of row %zu", i);
		EXPECT_TRUE(has_steps(plan_known(&known[i], 0), known[i].merged))
		TH_LOG("merged steps of row %zu", i);
	}
}

TEST(a_short_side_is_named)
{
	EXPECT_FALSE(pinbuf_plan_new(REGION(64, 32), 1, REGION(0, 16), 1, 24, NULL));
	EXPECT_TRUE(failed_with(EINVAL, "source holds 16 bytes, and the copy needs 24"));
	EXPECT_FALSE(pinbuf_plan_new(NULL, 0, REGION(0, 16), 1, 1, NULL));
	EXPECT_TRUE(failed_with(EINVAL, "destination holds 0 bytes"));
}

TEST(empty_regions_and_those_past_the_end_do_not_count)
{
	struct iovec dst[] = { { AT(4), 0 }, { AT(64), SIZE_MAX }, { AT(0), 100 } };
	struct iovec src[] = { { AT(0), 8 }, { AT(66), 0 }, { AT(8), 100 } };

	EXPECT_TRUE(has_steps(pinbuf_plan_new(dst, 3, src, 3, 16, NULL),
			      (struct pb_step[]){ { 0, 64, 16 }, { 0 } }));
	EXPECT_TRUE(has_steps(pinbuf_plan_new(NULL, 0, NULL, 0, 0, NULL), &(struct pb_step){ 0 }));
}

TEST(an_overlap_is_named_with_its_address)
{
	struct iovec twice[] = { { AT(0x4f), 16 }, { AT(0x40), 16 } };

	EXPECT_FALSE(pinbuf_plan_new(twice, 2, REGION(0, 32), 1, 32, NULL));
	EXPECT_TRUE(failed_with(EINVAL, "overlaps another destination at 0x4f"));
	EXPECT_FALSE(pinbuf_plan_new(REGION(0x1f, 32), 1, REGION(0, 32), 1, 32, NULL));
	EXPECT_TRUE(failed_with(EINVAL, "overlaps a source at 0x1f"));
}

TEST(bad_arguments_and_limits_are_refused_at_once)
{
	EXPECT_FALSE(pinbuf_plan_new(REGION(UINTPTR_MAX - 7, 16), 1, REGION(0, 16), 1, 16, NULL));
	EXPECT_TRUE(failed_with(EINVAL, "end of the address space"));
	EXPECT_FALSE(pinbuf_plan_new(NULL, 1, REGION(0, 16), 1, 16, NULL));
	EXPECT_TRUE(failed_with(EINVAL, "list is NULL"));
	EXPECT_FALSE(pinbuf_plan_new(NULL, 0, NULL, 0, 0, PLAN_FLAGS(1 << 20)));
	EXPECT_TRUE(failed_with(EINVAL, "flags"));
	EXPECT_FALSE(pinbuf_plan_new(REGION(64, 1), 1, REGION(0, 1), PINBUF_MAX_COPY_REGIONS + 1, 1,
				     NULL));
	EXPECT_TRUE(failed_with(E2BIG, "PINBUF_MAX_COPY_REGIONS"));
	EXPECT_TRUE(has_steps(pinbuf_plan_new(REGION(64, 1), 1, REGION(0, 1),
					      PINBUF_MAX_COPY_REGIONS, 1, NULL),
			      (struct pb_step[]){ { 0, 64, 1 }, { 0 } }));
}

static bool is_sorted_and_merged(const struct pinbuf_step *steps, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (i && steps[i].src < steps[i - 1].src)
			return false;
		for (size_t j = i + 1; j < count; j++)
			if (steps[j].src == (const char *)steps[i].src + steps[i].size &&
			    steps[j].dst == (char *)steps[i].dst + steps[i].size)
				return false;
	}
	return true;
}

TEST(random_plans_are_sorted_merged_and_do_what_the_model_does)
{
	static struct pinbuf_step steps[2 * MOST_REGIONS];
	static char arena[ARENA], model[ARENA];
	uint64_t seed = test_seed();
	struct random_copy copy;

	for (int round = 0; round < (test_is_slow() ? 100 : 1500); round++) {
		struct pinbuf_plan *plan;
		size_t count;

		test_fill(arena, ARENA, round);
		memcpy(model, arena, ARENA);
		random_copy(&copy, arena, ARENA, &seed);
		plan = pinbuf_plan_new(copy.dst, copy.ndst, copy.src, copy.nsrc, copy.bytes, NULL);
		ASSERT_EQ(model_copy(&copy, arena, model, ARENA), plan != NULL);
		count = pinbuf_plan_steps(plan, 0, steps, ARRAY_SIZE(steps));
		ASSERT_TRUE(is_sorted_and_merged(steps, count));
		for (size_t i = 0; i < count; i++)
			memcpy(steps[i].dst, steps[i].src, steps[i].size);
		ASSERT_EQ(0, memcmp(arena, model, ARENA));
		pinbuf_plan_unref(plan);
	}
}

static int by_source_then_order(const void *left, const void *right)
{
	const struct pb_step *a = left, *b = right;

	if (a->src != b->src)
		return a->src < b->src ? -1 : 1;
	return a->dst < b->dst ? -1 : 1;
}

TEST(the_sort_agrees_with_qsort_on_dense_sparse_and_clustered_keys)
{
	size_t most = test_is_slow() ? 4000 : 40000;
	struct pb_step *steps = pb_steps_alloc(3 * most), *wanted = steps + most;
	uint64_t seed = test_seed();

	for (int round = 0; round < 200; round++) {
		size_t count = test_random_size(&seed, 1, most);
		unsigned int unused_bits = test_random_below(&seed, 64);

		for (size_t i = 0; i < count; i++) {
			unsigned int shift = round % 3 ? unused_bits : test_random_below(&seed, 64);

			steps[i] = (struct pb_step){ test_random(&seed) >> shift, i, 1 };
		}
		memcpy(wanted, steps, count * sizeof(*steps));
		qsort(wanted, count, sizeof(*steps), by_source_then_order);
		pb_steps_sort(steps, wanted + most, count, PB_SRC);
		ASSERT_EQ(0, memcmp(steps, wanted, count * sizeof(*steps)));
	}
	free(steps);
}

TEST(one_overlap_is_found_among_many_regions_near_or_far_apart)
{
	static const size_t count = 50000, pitches[] = { 16, 17, 40001 };
	struct iovec *dst = calloc(count, sizeof(*dst)), src = { NULL, 16 * count };

	for (size_t i = 0; i < ARRAY_SIZE(pitches); i++) {
		struct pinbuf_plan *plan;

		for (size_t j = 0; j < count; j++)
			dst[j] = (struct iovec){ AT(src.iov_len + j * 7919 % count * pitches[i]),
						 16 };
		plan = pinbuf_plan_new(dst, count, &src, 1, src.iov_len, NULL);
		EXPECT_EQ(count, pinbuf_plan_count(plan));
		pinbuf_plan_unref(plan);
		dst[count - 1] = dst[count / 2];
		EXPECT_FALSE(pinbuf_plan_new(dst, count, &src, 1, src.iov_len, NULL));
		EXPECT_TRUE(failed_with(EINVAL, "another destination"));
	}
	free(dst);
}

/* Lists of equal pages are checked by a way of their own. */
TEST(equal_pages_are_refused_exactly_when_they_overlap)
{
	static char arena[ARENA], model[ARENA];
	uint64_t seed = test_seed();
	struct random_copy copy;
	int outcomes[2] = { 0 };

	for (int round = 0; round < (test_is_slow() ? 200 : 3000); round++) {
		size_t pitch = 1 << test_random_below(&seed, 5);
		size_t size = 1 + test_random_below(&seed, pitch + 1);
		size_t apart = round % 2 * ARENA / 2;
		struct pinbuf_plan *plan;
		bool valid;

		copy.ndst = 1 + test_random_below(&seed, 12);
		copy.nsrc = copy.ndst;
		copy.bytes = copy.ndst * size;
		for (size_t i = 0; i < copy.ndst; i++) {
			size_t to = round % 3 ? test_random_below(&seed, 200) : i;

			copy.dst[i] = (struct iovec){ arena + pitch * to, size };
			copy.src[i] = (struct iovec){
				arena + apart + test_random_below(&seed, 200 * pitch), size
			};
		}
		valid = model_copy(&copy, arena, model, ARENA);
		plan = pinbuf_plan_new(copy.dst, copy.ndst, copy.src, copy.nsrc, copy.bytes, NULL);
		ASSERT_EQ(valid, plan != NULL);
		outcomes[valid]++;
		pinbuf_plan_unref(plan);
	}
	EXPECT_TRUE(outcomes[false] && outcomes[true]);
}

TEST_HARNESS_MAIN
