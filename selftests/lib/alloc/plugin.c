// SPDX-License-Identifier: GPL-2.0
/* Plugged-in allocators. */
#include "common/library.h"

/* Each block starts with its maker, and is as badly aligned as can be. */
struct maker {
	atomic_int made, freed;
	bool refuses;
};

#define HEADER (sizeof(struct maker *) + 1)

static void *make(void *context, size_t size)
{
	struct maker *maker = context;
	char *raw = maker->refuses ? NULL : malloc(size + HEADER);

	if (!raw)
		return NULL;
	maker->made++;
	memcpy(raw, &maker, sizeof(maker));
	return raw + HEADER;
}

static void unmake(void *context, void *ptr)
{
	char *raw = (char *)ptr - HEADER;
	struct maker *maker = context;

	CHECK(!memcmp(raw, &maker, sizeof(maker)));
	maker->freed++;
	free(raw);
}

static void plug(enum pinbuf_role role, struct maker *maker)
{
	CHECK(!pinbuf_set_allocator(role, OPTS(pinbuf_allocator, .context_malloc_fn = make,
					       .context_free_fn = unmake, .context = maker)));
}

TEST(plugged_blocks_get_alignment_lookup_and_realloc)
{
	struct maker maker = { 0 };

	plug(PINBUF_ROLE_DEFAULT, &maker);
	for (size_t alignment = 1; alignment <= MiB(1); alignment *= 16) {
		char *block = filled(pinbuf_aligned_alloc(alignment, 2507), 2507, 0);

		block = pinbuf_realloc(pinbuf_realloc(block, 5014), 1253);
		ASSERT_TRUE(is_aligned(block, alignment) && is_aligned(block, 64));
		EXPECT_TRUE(is_intact(block, 1253, 0));
		EXPECT_EQ(1253, block_at(block + 1252).size);
		EXPECT_EQ(-ENOENT, pinbuf_lookup(block + 1253, NULL));
		EXPECT_EQ(PINBUF_KIND_PLUGGED, block_at(block).kind);
		EXPECT_EQ(PINBUF_PAGEABLE, block_at(block).guarantee);
		EXPECT_EQ(-EINVAL, pinbuf_free(block + 64));
		EXPECT_EQ(0, pinbuf_free(block));
		EXPECT_EQ(-EINVAL, pinbuf_free(block));
	}
	EXPECT_EQ(0, pinbuf_free(pinbuf_malloc(0)));
	EXPECT_TRUE(maker.made && maker.made == maker.freed);
	EXPECT_EQ(0, held_bytes());
}

TEST(a_block_goes_back_to_the_allocator_that_made_it)
{
	struct maker first = { 0 }, second = { 0 };
	void *ours = pinbuf_malloc(10), *blocks[2];

	plug(PINBUF_ROLE_DEFAULT, &first);
	blocks[0] = pinbuf_malloc(10);
	plug(PINBUF_ROLE_DEFAULT, &second);
	blocks[1] = pinbuf_malloc(10);
	blocks[0] = pinbuf_realloc(blocks[0], 1000);
	EXPECT_EQ(PINBUF_KIND_HEAP, block_at(pinbuf_realloc(ours, 1000)).kind);
	ASSERT_EQ(0, pinbuf_set_allocator(PINBUF_ROLE_DEFAULT, NULL));
	EXPECT_EQ(PINBUF_KIND_HEAP, block_at(pinbuf_malloc(10)).kind);
	EXPECT_EQ(0, pinbuf_free(blocks[0]) | pinbuf_free(blocks[1]));
	EXPECT_TRUE(first.freed == 2 && second.freed == 1);
}

TEST(scratch_follows_the_default_unless_it_is_set)
{
	struct maker usual = { 0 }, special = { 0 };

	plug(PINBUF_ROLE_DEFAULT, &usual);
	pinbuf_free(pinbuf_scratch_alloc(0, 10));
	plug(PINBUF_ROLE_SCRATCH, &special);
	pinbuf_free(pinbuf_scratch_alloc_keyed(&usual, 0, 10));
	pinbuf_set_allocator(PINBUF_ROLE_DEFAULT, NULL);
	pinbuf_free(pinbuf_scratch_alloc(0, 10));
	pinbuf_free(pinbuf_malloc(10));
	pinbuf_set_allocator(PINBUF_ROLE_SCRATCH, NULL);
	pinbuf_free(pinbuf_scratch_alloc(0, 10));
	EXPECT_TRUE(usual.freed == 1 && special.freed == 2);
}

TEST(what_is_read_restores_the_allocator_and_mixed_pairs_are_refused)
{
	struct pinbuf_allocator saved = { .struct_size = sizeof(saved) };
	struct maker maker = { 0 };

	ASSERT_EQ(0, pinbuf_get_allocator(PINBUF_ROLE_DEFAULT, &saved));
	EXPECT_TRUE(!saved.malloc_fn && !saved.context_malloc_fn);
	plug(PINBUF_ROLE_DEFAULT, &maker);
	ASSERT_EQ(0, pinbuf_get_allocator(PINBUF_ROLE_DEFAULT, &saved));
	pinbuf_set_allocator(PINBUF_ROLE_DEFAULT, NULL);
	ASSERT_EQ(0, pinbuf_set_allocator(PINBUF_ROLE_DEFAULT, &saved));

	EXPECT_EQ(-EINVAL, pinbuf_set_allocator(2, NULL));
	EXPECT_EQ(-EINVAL, pinbuf_set_allocator(PINBUF_ROLE_DEFAULT,
						OPTS(pinbuf_allocator, .free_fn = free)));
	saved.malloc_fn = malloc;
	EXPECT_EQ(-EINVAL, pinbuf_set_allocator(PINBUF_ROLE_DEFAULT, &saved));
	pinbuf_free(pinbuf_malloc(1));
	EXPECT_EQ(1, maker.freed + 0);
}

TEST(a_refusal_is_enomem_and_spares_the_block)
{
	struct maker maker = { 0 };
	char *block;

	plug(PINBUF_ROLE_DEFAULT, &maker);
	block = filled(pinbuf_malloc(100), 100, 0);
	EXPECT_EQ(ENOMEM, error_of(pinbuf_malloc(SIZE_MAX)));
	EXPECT_EQ(EINVAL, error_of(pinbuf_aligned_alloc(3, 1)));
	maker.refuses = true;
	EXPECT_EQ(ENOMEM, error_of(pinbuf_realloc(block, 1000)));
	EXPECT_TRUE(error_says("plugged-in") && is_intact(block, 100, 0));
	EXPECT_EQ(0, pinbuf_free(block));
}

static void *from_a_heap(size_t size)
{
	return pinbuf_heap_alloc(pinbuf_default_heap(PINBUF_MEMORY_SHARED), 0, size);
}

static void to_a_heap(void *ptr)
{
	CHECK(!pinbuf_free(ptr));
}

TEST(blocks_on_pinned_memory_report_its_guarantee)
{
	char *block;

	pinbuf_set_allocator(PINBUF_ROLE_DEFAULT, OPTS(pinbuf_allocator, .malloc_fn = from_a_heap,
						       .free_fn = to_a_heap));
	block = pinbuf_malloc(PAGE);
	EXPECT_EQ(PINBUF_KIND_PLUGGED, block_at(block).kind);
	EXPECT_EQ(test_guarantee(), block_at(block).guarantee);
	EXPECT_EQ(0, pinbuf_free(block));
	EXPECT_EQ(0, stats_of(NULL).live_blocks);

	/* Without a free function the memory stays taken, but the block is gone. */
	pinbuf_set_allocator(PINBUF_ROLE_DEFAULT, OPTS(pinbuf_allocator, .malloc_fn = from_a_heap));
	block = pinbuf_malloc(100);
	EXPECT_EQ(0, pinbuf_free(block));
	EXPECT_EQ(-EINVAL, pinbuf_free(block));
	EXPECT_EQ(1, stats_of(NULL).live_blocks);
}

static struct maker makers[2];

static void *allocate_and_switch(void *number)
{
	for (int i = test_is_slow() ? 500 : 10000; i; i--) {
		void *block = i % 2 ? pinbuf_malloc(100) : pinbuf_scratch_alloc(0, 100);

		if (i % 3)
			plug(PINBUF_ROLE_DEFAULT, &makers[(size_t)number]);
		else
			pinbuf_set_allocator(PINBUF_ROLE_DEFAULT, NULL);
		CHECK(block && !pinbuf_free(block));
	}
	return NULL;
}

TEST(allocators_change_while_threads_allocate)
{
	on_threads(2, allocate_and_switch);
	for (int i = 0; i < 2; i++)
		EXPECT_TRUE(makers[i].made && makers[i].made == makers[i].freed);
}

TEST_HARNESS_MAIN
