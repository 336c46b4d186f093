// SPDX-License-Identifier: GPL-2.0
/* Large loads, which read into a new region while it is being faulted in. */
#include "alloc/heap/heap.h"
#include "common/library.h"
#include "lib/file/support/files.h"

#define OFFSET 7
#define SIZE (MiB(16) + 12345)

struct first_sight {
	size_t regions;
	size_t matching;
};

static int look_at_region(void *context, const struct pinbuf_region_info *region, uint64_t *cookie)
{
	struct first_sight *sight = context;

	sight->regions++;
	sight->matching = test_matching(region->base, SIZE, OFFSET);
	return 0;
}

static const char *broken_invariant(void)
{
	const char *broken;

	pb_pause_threads();
	broken = pb_broken_invariant();
	pb_resume_threads();
	return broken;
}

/* Private memory is faulted in by the library on both back ends. */
static struct pinbuf_heap *private_heap(void)
{
	return pinbuf_heap_create(OPTS(pinbuf_heap_opts, .memory = PINBUF_MEMORY_PRIVATE));
}

TEST(new_region_arrives_with_the_bytes_and_is_reused_like_any_other)
{
	struct pinbuf_file_report report = { .struct_size = sizeof(report) };
	struct pinbuf_heap *heap = private_heap();
	struct pinbuf_load_opts *opts = LOAD(.heap = heap, .report = &report);
	const char *path = test_file(MiB(17), 0);
	struct first_sight sight = { 0 };
	struct pinbuf_hook_ops hook = {
		.struct_size = sizeof(hook),
		.attach = look_at_region,
		.context = &sight,
	};

	ASSERT_NE(NULL, pinbuf_hook_add(heap, &hook));
	EXPECT_TRUE(consume_pattern(pinbuf_load(path, OFFSET, SIZE, opts), OFFSET, SIZE));
	EXPECT_EQ(SIZE, sight.matching);
	EXPECT_EQ(SIZE, report.buffered_bytes);

	EXPECT_TRUE(consume_pattern(pinbuf_load(path, 100, SIZE, opts), 100, SIZE));
	EXPECT_EQ(SIZE, report.buffered_bytes);
	EXPECT_EQ(1, sight.regions);
	EXPECT_EQ(0, pinbuf_heap_destroy(heap, NULL, NULL));
}

TEST(block_has_its_exact_size_and_leaves_the_rest_of_the_region_to_others)
{
	struct pinbuf_load_opts *opts = LOAD(.mode = PINBUF_FILE_LAZY, .alignment = MiB(4));
	struct pinbuf *buf = pinbuf_load(test_file(MiB(17), 0), OFFSET, SIZE, opts), *neighbour;
	struct pinbuf_info info = { .struct_size = sizeof(info) };
	char *data = pinbuf_data(buf);

	ASSERT_EQ(0, pinbuf_lookup(data + SIZE - 1, &info));
	EXPECT_EQ(SIZE, info.size);
	EXPECT_EQ(PINBUF_KIND_HEAP, info.kind);
	EXPECT_EQ(0, (uintptr_t)data % MiB(4));

	neighbour = pinbuf_new(MiB(1), NULL);
	EXPECT_GT(MiB(18), (uintptr_t)pinbuf_data(neighbour) - (uintptr_t)data);
	memset(pinbuf_data(neighbour), 0, MiB(1));
	EXPECT_EQ(NULL, broken_invariant());
	EXPECT_TRUE(consume_pattern(buf, OFFSET, SIZE));
	pinbuf_unref(neighbour);
	EXPECT_EQ(MiB(18), pinbuf_trim());
	EXPECT_EQ(NULL, broken_invariant());
}

TEST(load_that_fits_only_after_a_trim_has_the_right_bytes)
{
	const char *path = test_file(MiB(17), 0);

	pinbuf_set_limit(MiB(17));
	pinbuf_free(pinbuf_malloc(MiB(4)));
	EXPECT_TRUE(consume_pattern(pinbuf_load(path, OFFSET, SIZE, NULL), OFFSET, SIZE));
}

TEST_HARNESS_MAIN
