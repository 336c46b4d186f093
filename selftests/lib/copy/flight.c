// SPDX-License-Identifier: GPL-2.0
/* Memory in flight, behind a queue's fence or the caller's own. */
#include "support/copying.h"

#include "common/test.h"

#define BLOCK ((size_t)4096)
#define BLOCKS 16

FIXTURE(flight)
{
	struct pinbuf_queue *queue;
	struct pinbuf_fence *gate;
	struct pinbuf_heap *heap;
};

/* Nothing that is queued runs until the gate opens. */
FIXTURE_SETUP(flight)
{
	struct pinbuf_plan *nothing = pinbuf_plan_new(NULL, 0, NULL, 0, 0, NULL);

	self->queue = pinbuf_queue_create(NULL);
	self->gate = pinbuf_fence_new();
	self->heap = pinbuf_heap_create(NULL);
	ASSERT_TRUE(self->queue && self->gate && self->heap);
	pinbuf_fence_unref(pinbuf_queue_submit(self->queue, nothing, SUBMIT(.after = self->gate)));
	pinbuf_plan_unref(nothing);
}

FIXTURE_TEARDOWN(flight)
{
	pinbuf_fence_signal(self->gate, 0);
	pinbuf_queue_destroy(self->queue);
	pinbuf_fence_unref(self->gate);
	pinbuf_heap_destroy(self->heap, NULL, NULL);
}

/* Overwrites whatever the heap is willing to hand out, and gives back what it can. */
static void churn(struct pinbuf_heap *heap)
{
	void *blocks[4 * BLOCKS];

	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		blocks[i] = memset(pinbuf_heap_alloc(heap, 0, BLOCK), 0xee, BLOCK);
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		pinbuf_free(blocks[i]);
	pinbuf_heap_trim(heap);
}

static uint64_t held_after_trim(struct pinbuf_heap *heap)
{
	struct pinbuf_stats stats = { .struct_size = sizeof(stats) };

	pinbuf_heap_trim(heap);
	pinbuf_get_stats(heap, &stats);
	return stats.held_bytes;
}

TEST_F(flight, buffers_live_until_their_copy_ends)
{
	atomic_int releases = 0;
	struct pinbuf *src = counted_buffer(BLOCK, 0, &releases),
		      *dst = counted_buffer(BLOCK, 99, &releases);
	struct pinbuf_fence *fence = pinbuf_queue_copy(self->queue, dst, src);

	pinbuf_unref(src);
	EXPECT_EQ(0, atomic_load(&releases));
	pinbuf_fence_signal(self->gate, 0);
	EXPECT_EQ(0, finish(fence));
	EXPECT_EQ(1, atomic_load(&releases));
	EXPECT_EQ(BLOCK, test_matching(pinbuf_data(dst), BLOCK, 0));
	pinbuf_unref(dst);
}

TEST_F(flight, a_buffer_that_is_given_by_address_lives_too)
{
	atomic_int releases = 0;
	struct pinbuf *src = counted_buffer(BLOCK, 0, &releases);
	char reversed[BLOCK];
	struct pinbuf_plan *plan =
		pinbuf_plan_strided(reversed + BLOCK - 64, (ptrdiff_t[]){ -64 }, pinbuf_data(src),
				    NULL, (size_t[]){ BLOCK / 64 }, 1, 64, NULL);
	struct pinbuf_fence *fence = pinbuf_queue_submit(self->queue, plan, NULL);

	pinbuf_plan_unref(plan);
	pinbuf_unref(src);
	EXPECT_EQ(0, atomic_load(&releases));
	pinbuf_fence_signal(self->gate, 0);
	EXPECT_EQ(0, finish(fence));
	EXPECT_EQ(1, atomic_load(&releases));
	EXPECT_EQ(64, test_matching(reversed, 64, BLOCK - 64));
}

/* Neighbouring blocks merge into one step, and each of them must still be held. */
TEST_F(flight, freed_blocks_are_not_reused_until_their_copy_ends)
{
	static char dst[BLOCKS * BLOCK];
	struct iovec src[BLOCKS];
	struct pinbuf_fence *fence;

	for (size_t i = 0; i < BLOCKS; i++) {
		src[i] = (struct iovec){ pinbuf_heap_alloc(self->heap, 0, BLOCK), BLOCK };
		test_fill(src[i].iov_base, BLOCK, i * BLOCK);
	}
	fence = pinbuf_queue_copyv(self->queue, REGION(dst, sizeof(dst)), 1, src, BLOCKS,
				   sizeof(dst));
	for (size_t i = 0; i < BLOCKS; i++)
		EXPECT_EQ(0, pinbuf_free(src[i].iov_base));
	churn(self->heap);
	pinbuf_fence_signal(self->gate, 0);
	EXPECT_EQ(0, finish(fence));
	EXPECT_EQ(sizeof(dst), test_matching(dst, sizeof(dst), 0));
	EXPECT_EQ(0, held_after_trim(self->heap));
}

TEST_F(flight, the_callers_fence_keeps_a_buffer)
{
	atomic_int releases = 0;
	struct pinbuf *buf = counted_buffer(BLOCK, 0, &releases);
	struct pinbuf_fence *dropped = pinbuf_fence_new();

	EXPECT_EQ(0, pinbuf_fence_keep(self->gate, buf));
	EXPECT_EQ(0, pinbuf_fence_keep(dropped, buf));
	pinbuf_unref(buf);
	pinbuf_fence_unref(dropped);
	EXPECT_EQ(0, atomic_load(&releases));
	pinbuf_fence_signal(self->gate, -EIO);
	EXPECT_EQ(1, atomic_load(&releases));

	buf = counted_buffer(BLOCK, 0, &releases);
	EXPECT_EQ(0, pinbuf_fence_keep(self->gate, buf));
	pinbuf_unref(buf);
	EXPECT_EQ(2, atomic_load(&releases));
}

TEST_F(flight, the_callers_fence_keeps_a_block)
{
	char *block = pinbuf_heap_alloc(self->heap, 0, BLOCK);

	test_fill(block, BLOCK, 0);
	EXPECT_EQ(0, pinbuf_fence_keep_block(self->gate, block + 100));
	EXPECT_EQ(0, pinbuf_free(block));
	churn(self->heap);
	EXPECT_EQ(BLOCK, test_matching(block, BLOCK, 0));
	pinbuf_fence_signal(self->gate, 0);
	EXPECT_EQ(0, held_after_trim(self->heap));
}

TEST_F(flight, only_our_memory_can_be_kept)
{
	int local = 0;

	EXPECT_EQ(-ENOENT, pinbuf_fence_keep_block(self->gate, &local));
	EXPECT_EQ(-EINVAL, pinbuf_fence_keep_block(NULL, &local));
	EXPECT_EQ(-EINVAL, pinbuf_fence_keep(self->gate, NULL));
}

TEST_HARNESS_MAIN
