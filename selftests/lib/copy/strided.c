// SPDX-License-Identifier: GPL-2.0
/* Strided copies, fills and the index helper. */
#include "support/copying.h"

#include "common/test.h"

#define ARENA KiB(64)

struct view {
	size_t offset;
	ptrdiff_t strides[PINBUF_MAX_DIMS];
};

struct shape {
	size_t dims, item_size, items;
	size_t counts[PINBUF_MAX_DIMS];
};

static void random_shape(struct shape *shape, uint64_t *seed)
{
	shape->dims = test_random_below(seed, PINBUF_MAX_DIMS + 1);
	shape->item_size = test_random_size(seed, 1, test_random_below(seed, 4) ? 16 : 600);
	shape->items = 1;
	for (size_t i = 0; i < shape->dims; i++) {
		size_t room = ARENA / 8 / shape->item_size / shape->items;

		shape->counts[i] =
			test_random_size(seed, 1, pb_min(room, shape->dims > 3 ? 4 : 100));
		shape->items *= shape->counts[i];
	}
}

/* Mostly a slice of a real array, with its axes in any order; sometimes with one odd stride. */
static bool try_view(struct view *view, const struct shape *shape, uint64_t *seed)
{
	size_t turn = test_random_below(seed, 2) * test_random_below(seed, PINBUF_MAX_DIMS);
	size_t pitch = shape->item_size, below = 0, above = shape->item_size;

	for (size_t i = shape->dims; i--;) {
		size_t dim = (i + turn) % shape->dims, stride;

		if (!test_random_below(seed, 4))
			pitch += test_random_below(seed, 2 * pitch);
		stride = test_random_below(seed, 12) ? pitch :
						       test_random_below(seed, 3) * pitch / 3;
		view->strides[dim] =
			test_random_below(seed, 6) ? (ptrdiff_t)stride : -(ptrdiff_t)stride;
		*(view->strides[dim] < 0 ? &below : &above) += stride * (shape->counts[dim] - 1);
		pitch *= shape->counts[dim];
	}
	if (below + above > ARENA)
		return false;
	view->offset = below + test_random_below(seed, ARENA - below - above + 1);
	return true;
}

/* The nested loops, as one: the offset of byte number @n. */
static size_t offset_of_byte(const struct view *view, const struct shape *shape, size_t n)
{
	size_t offset = view->offset + n % shape->item_size;

	n /= shape->item_size;
	for (size_t i = shape->dims; i--; n /= shape->counts[i])
		offset += n % shape->counts[i] * view->strides[i];
	return offset;
}

static bool model_strided(char *model, const struct view *dst, const struct view *src,
			  const struct shape *shape)
{
	size_t bytes = shape->items * shape->item_size;
	static bool written[ARENA];

	memset(written, 0, sizeof(written));
	for (size_t n = 0; n < bytes; n++) {
		if (written[offset_of_byte(dst, shape, n)])
			return false;
		written[offset_of_byte(dst, shape, n)] = true;
	}
	for (size_t n = 0; n < bytes; n++)
		if (written[offset_of_byte(src, shape, n)])
			return false;
	for (size_t n = 0; n < bytes; n++)
		model[offset_of_byte(dst, shape, n)] = model[offset_of_byte(src, shape, n)];
	return true;
}

static int copy_step_by_step(void *dst, const ptrdiff_t *dst_strides, const void *src,
			     const ptrdiff_t *src_strides, const size_t *shape, size_t dims,
			     size_t item_size)
{
	struct pinbuf_plan *plan = pinbuf_plan_strided(dst, dst_strides, src, src_strides, shape,
						       dims, item_size, NULL);
	struct pinbuf_step step;

	if (!plan)
		return -errno;
	for (size_t i = 0; pinbuf_plan_steps(plan, i, &step, 1); i++)
		memcpy(step.dst, step.src, step.size);
	pinbuf_plan_unref(plan);
	return 0;
}

TEST(random_views_copy_as_nested_loops_do_or_not_at_all)
{
	static char arena[ARENA], model[ARENA];
	uint64_t seed = test_seed();
	int outcomes[2] = { 0 };

	for (size_t variant = 0; use_variant(variant); variant++) {
		for (int round = 0; round < (test_is_slow() ? 80 : 1500); round++) {
			struct view dst, src;
			struct shape shape;
			bool valid;
			int err;

			do {
				random_shape(&shape, &seed);
			} while (!try_view(&dst, &shape, &seed) || !try_view(&src, &shape, &seed));
			test_fill(arena, ARENA, round);
			memcpy(model, arena, ARENA);
			valid = model_strided(model, &dst, &src, &shape);
			err = (round % 4 ? pinbuf_copy_strided : copy_step_by_step)(
				arena + dst.offset, dst.strides, arena + src.offset, src.strides,
				shape.counts, shape.dims, shape.item_size);
			ASSERT_EQ(valid ? 0 : -EINVAL, err);
			ASSERT_EQ(0, memcmp(arena, model, ARENA));
			outcomes[valid]++;
		}
	}
	EXPECT_GT(outcomes[false], 0);
	EXPECT_GT(outcomes[true], outcomes[false]);
}

TEST(a_large_transposition_with_ragged_blocks_is_right)
{
	static const size_t planes = 3, rows = 517, columns = 391;
	size_t shape[] = { columns, planes, rows }, items = planes * rows * columns, wrong = 0;
	ptrdiff_t strides[] = { 4, 4 * rows * columns, 4 * columns };
	uint32_t *src = calloc(items, 4), *dst = calloc(items, 4), *next = dst;

	for (size_t i = 0; i < items; i++)
		src[i] = i;
	ASSERT_EQ(0, pinbuf_copy_strided(dst, NULL, src, strides, shape, 3, 4));
	for (size_t column = 0; column < columns; column++)
		for (size_t row = 0; row < planes * rows; row++)
			wrong += *next++ != row * columns + column;
	EXPECT_EQ(0, wrong);
	free(dst);
	free(src);
}

/* Powers of two, the few channels of an image, and anything else. */
static size_t random_edge(uint64_t *seed)
{
	size_t kind = test_random_below(seed, 4);

	if (!kind)
		return (size_t)1 << test_random_below(seed, 10);
	return 1 + test_random_below(seed, kind == 1 ? 17 : 300);
}

static ptrdiff_t random_pitch(size_t packed, uint64_t *seed)
{
	return packed + (test_random_below(seed, 3) ? 0 : test_random_below(seed, 70));
}

TEST(every_vector_kernel_transposes_as_a_plain_loop_does)
{
	enum {
		ROOM = 512 * 1024
	};
	static char src[ROOM], dst[ROOM], model[ROOM];
	static const size_t sizes[] = { 1, 1, 2, 2, 4, 4, 8, 3, 16 };
	uint64_t seed = test_seed();

	test_fill(src, ROOM, 0);
	for (size_t variant = 0; use_variant(variant); variant++) {
		TH_LOG("variant: %s", use_variant(variant));
		for (int round = 0; round < (test_is_slow() ? 150 : 1500); round++) {
			size_t size = sizes[test_random_below(&seed, ARRAY_SIZE(sizes))];
			size_t rows = random_edge(&seed), columns = random_edge(&seed);
			ptrdiff_t in = random_pitch(columns * size, &seed);
			ptrdiff_t out = random_pitch(rows * size, &seed);
			size_t to = test_random_below(&seed, 64), used = 128 + columns * out;
			const char *from = src + test_random_below(&seed, 64);

			if (used > ROOM || 64 + rows * in > ROOM)
				continue;
			if (!test_random_below(&seed, 5)) {
				from += (rows - 1) * in;
				in = -in;
			}
			memset(dst, round, used);
			memset(model, round, used);
			for (size_t row = 0; row < rows; row++)
				for (size_t column = 0; column < columns; column++)
					memcpy(model + to + column * out + row * size,
					       from + (ptrdiff_t)row * in + column * size, size);
			ASSERT_EQ(0, pinbuf_copy_strided(dst + to, (ptrdiff_t[]){ size, out }, from,
							 (ptrdiff_t[]){ in, size },
							 (size_t[]){ rows, columns }, 2, size));
			ASSERT_EQ(0, memcmp(dst, model, used))
			TH_LOG("%zu by %zu items of %zu bytes", rows, columns, size);
		}
	}
}

TEST(sides_may_interleave_and_strides_may_weave)
{
	char matrix[] = "ab..cd..ef..", woven[] = "........";

	EXPECT_EQ(0, pinbuf_copy_strided(matrix + 2, (ptrdiff_t[]){ 4, 1 }, matrix,
					 (ptrdiff_t[]){ 4, 1 }, (size_t[]){ 3, 2 }, 2, 1));
	EXPECT_STREQ("ababcdcdefef", matrix);
	EXPECT_EQ(0, pinbuf_copy_strided(woven, (ptrdiff_t[]){ 3, 2 }, "abcdef", NULL,
					 (size_t[]){ 2, 3 }, 2, 1));
	EXPECT_STREQ("a.bdce.f", woven);
}

TEST(contiguous_dimensions_fold_and_rows_are_never_listed)
{
	size_t shape[] = { 1 << 14, 1 << 14, 1, 2 };
	ptrdiff_t padded[] = { 3 << 14, 3, 99, 1 };
	struct pinbuf_plan_opts *offsets = PLAN_FLAGS(PINBUF_PLAN_OFFSETS);
	struct pinbuf_plan *packed =
		pinbuf_plan_strided(NULL, NULL, NULL, NULL, shape, 4, 1, offsets);
	struct pinbuf_plan *rows =
		pinbuf_plan_strided(NULL, NULL, NULL, padded, shape, 4, 1, offsets);
	struct pinbuf_step last[2];

	EXPECT_EQ(1, pinbuf_plan_count(packed));
	EXPECT_EQ(1 << 28, pinbuf_plan_count(rows));
	ASSERT_EQ(1, pinbuf_plan_steps(rows, (1 << 28) - 1, last, 2));
	EXPECT_EQ(AT((3 << 28) - 3), last[0].src);
	EXPECT_EQ(AT((2 << 28) - 2), last[0].dst);
	EXPECT_EQ(2, last[0].size);
	pinbuf_plan_unref(packed);
	pinbuf_plan_unref(rows);
}

TEST(bad_shapes_are_refused_and_empty_ones_copy_nothing)
{
	size_t ones[PINBUF_MAX_DIMS + 1] = { 1, 1, 1, 1, 1, 1, 1, 1, 1 };
	char src[4] = "abc", dst[4] = "";

	EXPECT_EQ(-E2BIG, pinbuf_copy_strided(dst, NULL, src, NULL, ones, PINBUF_MAX_DIMS + 1, 1));
	EXPECT_TRUE(failed_with(E2BIG, "PINBUF_MAX_DIMS"));
	EXPECT_EQ(-EOVERFLOW,
		  pinbuf_copy_strided(dst, NULL, src, NULL, (size_t[]){ SIZE_MAX, 2 }, 2, 1));
	EXPECT_EQ(-EOVERFLOW, pinbuf_copy_strided(dst, NULL, src, (ptrdiff_t[]){ PTRDIFF_MIN },
						  (size_t[]){ 3 }, 1, 1));
	EXPECT_EQ(-EINVAL,
		  pinbuf_copy_strided(dst, (ptrdiff_t[]){ 0 }, src, NULL, (size_t[]){ 2 }, 1, 1));
	EXPECT_EQ(-EINVAL, pinbuf_copy_strided(dst, NULL, src, NULL, NULL, 1, 1));
	EXPECT_EQ(-EINVAL, pinbuf_copy_strided(dst, NULL, NULL, NULL, ones, 1, 1));
	EXPECT_EQ(0, pinbuf_copy_strided(dst, NULL, src, NULL, (size_t[]){ SIZE_MAX, 2, 0 }, 3, 1));
	EXPECT_STREQ("", dst);
}

TEST(an_index_gives_its_offset_and_the_total)
{
	size_t shape[] = { 4, 5, 6 }, offset, total;

	EXPECT_EQ(0, pinbuf_index((size_t[]){ 3, 2, 1 }, shape, 3, 4, &offset, &total));
	EXPECT_EQ(412, offset);
	EXPECT_EQ(480, total);
	EXPECT_EQ(0, pinbuf_index(NULL, NULL, 0, 8, &offset, &total));
	EXPECT_EQ(0, offset);
	EXPECT_EQ(8, total);
	EXPECT_EQ(-ERANGE, pinbuf_index((size_t[]){ 0, 5, 0 }, shape, 3, 4, &offset, NULL));
	EXPECT_TRUE(failed_with(ERANGE, "index 5 is outside dimension 1"));
	EXPECT_EQ(-EOVERFLOW, pinbuf_index(NULL, shape, 3, SIZE_MAX / 100, NULL, &total));
}

TEST(random_fills_repeat_their_pattern_and_stop_at_the_end)
{
	static char arena[2 * ARENA], model[2 * ARENA], pattern[ARENA];
	uint64_t seed = test_seed();

	test_fill(pattern, sizeof(pattern), 0);
	for (size_t variant = 0; use_variant(variant); variant++) {
		for (int round = 0; round < (test_is_slow() ? 30 : 300); round++) {
			size_t size =
				test_random_below(&seed, round % 2 ? 100 : sizeof(arena) - 64);
			size_t period = test_random_size(&seed, 1, sizeof(pattern));

			for (size_t i = 0; i < size; i++)
				model[round % 64 + i] = pattern[i % period];
			ASSERT_EQ(0, pinbuf_fill(arena + round % 64, size, pattern, period));
			ASSERT_EQ(0, memcmp(arena, model, sizeof(arena)));
		}
	}
}

TEST(a_fill_takes_its_pattern_from_anywhere_but_null)
{
	char text[] = ".abc....";

	EXPECT_EQ(-EINVAL, pinbuf_fill(text, 8, "x", 0));
	EXPECT_EQ(-EINVAL, pinbuf_fill(text, 8, NULL, 1));
	EXPECT_EQ(-EINVAL, pinbuf_fill(NULL, 8, "x", 1));
	EXPECT_EQ(-EINVAL, pinbuf_fill(text, SIZE_MAX, "x", 1));
	EXPECT_EQ(0, pinbuf_fill(text, 8, text + 1, 3));
	EXPECT_STREQ("abcabcab", text);
}

TEST_HARNESS_MAIN
