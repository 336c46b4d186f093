// SPDX-License-Identifier: GPL-2.0
/* A struct_size of 0 means the struct's first release, however much it has grown since. */
#include "base/sized.h"
#include "common/library.h"

/* struct pinbuf_opts as a later library might have it. */
struct grown {
	size_t struct_size, alignment;
	struct pinbuf_heap *heap;
	uint64_t flags;
	uint64_t added[4];
};

#define FIRST_SIZE offsetof(struct grown, added)

/* A zeroed struct of the first release, with nothing mapped behind it. */
static struct grown *old_struct(void)
{
	char *pages = map_pages(2);

	CHECK(!mprotect(pages + PAGE, PAGE, PROT_NONE));
	return (struct grown *)(pages + PAGE - FIRST_SIZE);
}

TEST(options_are_read_as_far_as_the_first_release)
{
	struct grown *theirs = old_struct(), ours;

	theirs->flags = 5;
	ASSERT_EQ(0, pb_sized_in(&ours, theirs, "pinbuf_opts"));
	EXPECT_EQ(5, ours.flags);
	EXPECT_TRUE(is_zero((char *)ours.added, sizeof(ours.added)));
}

TEST(results_are_written_as_far_as_the_first_release)
{
	struct grown *theirs = old_struct(), ours = { .flags = 5, .added = { 1 } };

	ASSERT_EQ(0, pb_sized_out(theirs, &ours, "pinbuf_opts"));
	EXPECT_EQ(5, theirs->flags);
	EXPECT_EQ(FIRST_SIZE, theirs->struct_size);
}

TEST(the_public_calls_take_structs_with_no_size)
{
	struct pinbuf *buf = pinbuf_new(100, &(struct pinbuf_opts){ .alignment = KiB(64) });
	struct pinbuf_region_info region = { 0 };
	struct pinbuf_stats stats = { 0 };

	ASSERT_TRUE(is_aligned(pinbuf_data(buf), KiB(64)));
	ASSERT_EQ(0, pinbuf_get_stats(NULL, &stats));
	EXPECT_EQ(100, stats.live_bytes);
	ASSERT_EQ(0, pinbuf_region_of(pinbuf_data(buf), &region));
	EXPECT_EQ(stats.held_bytes, region.size);
	pinbuf_unref(buf);
}

TEST(zero_and_unlimited_both_leave_a_heap_without_limits)
{
	for (uint64_t limit = PINBUF_UNLIMITED; limit != 1; limit++) {
		struct pinbuf_heap *heap =
			pinbuf_heap_create(OPTS(pinbuf_heap_opts, .limit = limit,
						.max_region = limit, .idle_limit = limit));

		EXPECT_EQ(0, pinbuf_free(filled(pinbuf_heap_alloc(heap, 0, MiB(3)), MiB(3), 0)));
		EXPECT_LE(MiB(3), stats_of(heap).idle_bytes);
		pinbuf_heap_destroy(heap, NULL, NULL);
	}
}

TEST_HARNESS_MAIN
