// SPDX-License-Identifier: GPL-2.0
/* Copies between lists of regions, in each vector variant that the CPU has. */
#include "support/copying.h"

#include "common/test.h"

#define ARENA KiB(32)

static int copy_through_plan(const struct iovec *dst, size_t ndst, const struct iovec *src,
			     size_t nsrc, size_t bytes)
{
	struct pinbuf_plan *plan = pinbuf_plan_new(dst, ndst, src, nsrc, bytes, NULL);
	int err = plan ? pinbuf_plan_run(plan) : -errno;

	pinbuf_plan_unref(plan);
	return err;
}

TEST(random_lists_copy_as_the_model_does_or_not_at_all)
{
	static char arena[ARENA], model[ARENA];
	uint64_t seed = test_seed();
	struct random_copy copy;
	int outcomes[2] = { 0 };

	for (size_t variant = 0; use_variant(variant); variant++) {
		TH_LOG("variant: %s", use_variant(variant));
		for (int round = 0; round < (test_is_slow() ? 60 : 800); round++) {
			bool valid;
			int err;

			test_fill(arena, ARENA, round);
			memcpy(model, arena, ARENA);
			random_copy(&copy, arena, ARENA, &seed);
			valid = model_copy(&copy, arena, model, ARENA);
			err = (round % 3 ? pinbuf_copyv : copy_through_plan)(
				copy.dst, copy.ndst, copy.src, copy.nsrc, copy.bytes);
			ASSERT_EQ(valid ? 0 : -EINVAL, err);
			ASSERT_EQ(0, memcmp(arena, model, ARENA));
			outcomes[valid]++;
		}
	}
	EXPECT_GT(outcomes[false], 0);
	EXPECT_GT(outcomes[true], outcomes[false]);
}

TEST(every_alignment_and_short_length_stays_within_its_region)
{
	_Alignas(64) char src[400], dst[400], wanted[400];

	test_fill(src, sizeof(src), 0);
	for (size_t variant = 0; use_variant(variant); variant++) {
		for (size_t offset = 0; offset < 64; offset++) {
			for (size_t size = 0; size < 300; size += test_is_slow() ? 7 : 1) {
				memset(dst, 0, sizeof(dst));
				memset(wanted, 0, sizeof(wanted));
				memcpy(wanted + offset, src + size % 61, size);
				ASSERT_EQ(0, pinbuf_copyv(REGION(dst + offset, size), 1,
							  REGION(src + size % 61, size), 1, size));
				ASSERT_EQ(0, memcmp(dst, wanted, sizeof(dst)));
			}
		}
	}
}

TEST(a_large_copy_is_right_with_and_without_workers)
{
	size_t size = MiB(17) + 3, half = size / 2;
	char *src = malloc(size), *dst = malloc(size);
	struct iovec swapped[] = { { dst + half, size - half }, { dst, half } };

	test_fill(src, size, 0);
	for (int threads = 0; threads < 4; threads += 3) {
		memset(dst, 0, size);
		ASSERT_EQ(0, pinbuf_set_threads(threads));
		ASSERT_EQ(0, pinbuf_copyv(swapped, 2, REGION(src, size), 1, size));
		EXPECT_EQ(size - half, test_matching(dst + half, size - half, 0));
		EXPECT_EQ(half, test_matching(dst, half, size - half));
	}
	free(dst);
	free(src);
}

TEST(a_refused_copy_writes_nothing)
{
	char src[16] = "fifteen letters", dst[32] = "";
	struct iovec then_null[] = { { dst, 8 }, { NULL, 8 } };

	EXPECT_EQ(-EINVAL, pinbuf_copyv(REGION(dst, 32), 1, REGION(src, 16), 1, 24));
	EXPECT_EQ(-EINVAL, pinbuf_copyv(then_null, 2, REGION(src, 16), 1, 16));
	EXPECT_TRUE(failed_with(EINVAL, "destination has bytes at NULL"));
	EXPECT_EQ(-EINVAL, pinbuf_copyv(REGION(dst, 32), 1, REGION(NULL, 16), 1, 16));
	EXPECT_EQ(-E2BIG, pinbuf_copyv(REGION(dst, 32), SIZE_MAX, REGION(src, 16), 1, 16));
	EXPECT_EQ(0, pinbuf_copyv(NULL, 0, NULL, 0, 0));
	EXPECT_STREQ("", dst);
}

TEST_HARNESS_MAIN
