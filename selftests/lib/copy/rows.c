// SPDX-License-Identifier: GPL-2.0
/* Gathers and scatters by index. */
#include "support/copying.h"

#include "common/test.h"

#define ARENA KiB(64)
#define MOST_ROWS 64

#define ROWS(at, rows, ...)                                                                \
	(&(struct pinbuf_rows){ sizeof(struct pinbuf_rows), .base = (at), .count = (rows), \
				.pitch = __VA_ARGS__ })

/* An array in one half of the arena. Its pitch is seldom too short, and sometimes negative. */
static struct pinbuf_rows random_array(char *half, size_t row_size, uint64_t *seed)
{
	ptrdiff_t pitch = row_size + test_random_below(seed, 2) * test_random_below(seed, 100);

	if (!test_random_below(seed, 10))
		pitch = row_size - 1;
	if (test_random_below(seed, 4))
		return *ROWS(half, MOST_ROWS, pitch);
	return *ROWS(half + (MOST_ROWS - 1) * pitch, MOST_ROWS, -pitch);
}

static void list_rows(const struct pinbuf_rows *rows, size_t count, size_t size, struct iovec *list)
{
	for (size_t i = 0; i < count; i++) {
		int64_t row = rows->index ? rows->index[i] : (int64_t)i;

		list[i] = (struct iovec){ (char *)rows->base + row * rows->pitch, size };
	}
}

static int copy_on_queue(const struct pinbuf_rows *dst, const struct pinbuf_rows *src, size_t count,
			 size_t row_size)
{
	struct pinbuf_plan *plan = pinbuf_plan_rows(dst, src, count, row_size, NULL);
	int err = plan ? 0 : -errno;
	struct pinbuf_queue *queue = pinbuf_queue_create(NULL);

	if (dst->index)
		memset((void *)dst->index, 0xff, count * sizeof(*dst->index));
	if (plan)
		err = finish(pinbuf_queue_submit(queue, plan, NULL));
	pinbuf_queue_destroy(queue);
	pinbuf_plan_unref(plan);
	return err;
}

TEST(random_rows_copy_as_their_lists_do_or_not_at_all)
{
	static char arena[ARENA], model[ARENA];
	static struct random_copy lists;
	uint64_t seed = test_seed();
	int outcomes[2] = { 0 };

	for (size_t variant = 0; use_variant(variant); variant++) {
		for (int round = 0; round < (test_is_slow() ? 60 : 1000); round++) {
			size_t size = test_random_size(&seed, 1, 400),
			       count = test_random_size(&seed, 1, MOST_ROWS / 2);
			struct pinbuf_rows dst = random_array(arena, size, &seed), src = dst;
			size_t start = test_random_below(&seed, MOST_ROWS);
			int64_t to[MOST_ROWS], from[MOST_ROWS];
			bool valid;

			if (round % 3)
				src = random_array(arena + (round % 7 ? ARENA / 2 : 0), size,
						   &seed);
			for (size_t i = 0; i < count; i++) {
				to[i] = (start + 27 * i) % MOST_ROWS;
				from[i] = (start + 27 * (count + test_random_below(&seed, count))) %
					  MOST_ROWS;
			}
			if (!test_random_below(&seed, 5))
				*(round % 2 ? to : from) = to[count - 1];
			dst.index = test_random_below(&seed, 4) ? to : NULL;
			src.index = test_random_below(&seed, 4) ? from : NULL;
			list_rows(&dst, count, size, lists.dst);
			list_rows(&src, count, size, lists.src);
			lists.bytes = count * size;
			test_fill(arena, ARENA, round);
			memcpy(model, arena, ARENA);
			valid = model_copy(&lists, arena, model, ARENA);
			ASSERT_EQ(valid ? 0 : -EINVAL,
				  (round % 5 ? pinbuf_copy_rows : copy_on_queue)(&dst, &src, count,
										 size));
			ASSERT_EQ(0, memcmp(arena, model, ARENA));
			outcomes[valid]++;
		}
	}
	EXPECT_GT(outcomes[false], 0);
	EXPECT_GT(outcomes[true], outcomes[false]);
}

TEST(rows_outside_their_array_are_refused_before_any_is_written)
{
	char src[] = "abcdef", dst[] = "......";
	struct pinbuf_rows *in_order = ROWS(dst, 3, 2);

	EXPECT_EQ(-ERANGE, pinbuf_copy_rows(in_order, ROWS(src, 3, 2, (int64_t[]){ 0, 3 }), 2, 2));
	EXPECT_TRUE(failed_with(ERANGE, "entry 1 of the source's index is 3, but it has 3 rows"));
	EXPECT_EQ(-ERANGE,
		  pinbuf_copy_rows(ROWS(dst, 3, 2, (int64_t[]){ 0, -1 }), ROWS(src, 3, 2), 2, 2));
	EXPECT_EQ(-ERANGE, pinbuf_copy_rows(in_order, ROWS(src, 2, 2), 3, 2));
	EXPECT_EQ(-ERANGE,
		  pinbuf_copy_rows(in_order, ROWS(src, SIZE_MAX, 0, (int64_t[]){ -2 }), 1, 2));
	EXPECT_EQ(-EOVERFLOW, pinbuf_copy_rows(in_order, ROWS(src, 3, PTRDIFF_MIN), 3, 2));
	EXPECT_EQ(-E2BIG, pinbuf_copy_rows(in_order, in_order, PINBUF_MAX_COPY_REGIONS + 1, 2));
	EXPECT_EQ(-EINVAL, pinbuf_copy_rows(in_order, NULL, 1, 2));
	EXPECT_EQ(-EINVAL, pinbuf_copy_rows(in_order, ROWS(NULL, 3, 2), 1, 2));
	EXPECT_EQ(0, pinbuf_copy_rows(in_order, ROWS(NULL, 0, 2), 0, 2));
	EXPECT_STREQ("......", dst);
	EXPECT_EQ(0, pinbuf_copy_rows(in_order, ROWS(src, 3, 2, (int64_t[]){ 2, 2, 0 }), 3, 2));
	EXPECT_STREQ("efefab", dst);
}

TEST(an_index_that_the_copy_would_overwrite_is_refused)
{
	int64_t both[] = { 1, 0 }, wild[] = { INT64_MAX, INT64_MAX };

	EXPECT_EQ(-EINVAL, pinbuf_copy_rows(ROWS(both, 2, 8, both), ROWS(wild, 2, 8), 2, 8));
	EXPECT_TRUE(failed_with(EINVAL, "index lies among the rows"));
}

TEST_HARNESS_MAIN
