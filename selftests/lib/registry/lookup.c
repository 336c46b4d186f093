// SPDX-License-Identifier: GPL-2.0
/* From any byte to its block and its owner, also while other threads free. */
#include "common/library.h"

static bool finds_exactly(const char *base, size_t size)
{
	const size_t offsets[] = { 0, size / 2, size - !!size };

	for (size_t i = 0; i < ARRAY_SIZE(offsets); i++) {
		struct pinbuf_info info = block_at(base + offsets[i]);

		if (info.base != base || info.size != size)
			return false;
	}
	return base && block_at(base + size + !size).base != base &&
	       block_at(base - 1).base != base;
}

TEST(any_byte_gives_the_size_that_was_asked_for)
{
	static const size_t sizes[] = { 0, 1, 63, 64, 65, 2507, 4096, 4097, 300001, MiB(4) + 1 };

	NEED_LOCKED(MiB(8));
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		char *block = pinbuf_malloc(sizes[i]);

		EXPECT_TRUE(finds_exactly(block, sizes[i]));
		EXPECT_EQ(sizes[i], pinbuf_usable_size(block));
		EXPECT_EQ(PINBUF_KIND_HEAP, block_at(block).kind);
		EXPECT_EQ(test_guarantee(), block_at(block).guarantee);
		EXPECT_EQ(pinbuf_default_heap(PINBUF_MEMORY_PRIVATE), block_at(block).heap);
		ASSERT_EQ(0, pinbuf_free(block));
		EXPECT_EQ(-ENOENT, pinbuf_lookup(block, NULL));
		EXPECT_EQ(-ENOENT, pinbuf_lookup(block + sizes[i] / 2, NULL));
	}
}

TEST(foreign_pointers_miss_and_are_never_read)
{
	char *unreadable = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct pinbuf_region_info region = region_at(pinbuf_malloc(1));
	char *system = calloc(1, 100);
	void *foreign[] = { NULL,
			    (void *)1,
			    (void *)UINTPTR_MAX,
			    (void *)(UINTPTR_MAX / 2 + 1),
			    unreadable,
			    system,
			    &region,
			    (char *)region.base + region.size };

	for (size_t i = 0; i < ARRAY_SIZE(foreign); i++) {
		EXPECT_EQ(-ENOENT, pinbuf_lookup(foreign[i], NULL));
		EXPECT_EQ(ENOENT, error_of(pinbuf_owner(foreign[i])));
		EXPECT_EQ(-ENOENT, pinbuf_region_of(foreign[i], &region));
		EXPECT_EQ(0, pinbuf_usable_size(foreign[i]));
		EXPECT_FALSE(pinbuf_in_heap(foreign[i]));
	}
	free(system);
}

static int count_block(const struct pinbuf_info *info, void *count)
{
	++*(size_t *)count;
	return 0;
}

TEST(each_of_a_million_live_blocks_is_found)
{
	size_t count = test_is_slow() ? 20000 : 1000000, walked = 0;
	char **blocks = calloc(count, sizeof(*blocks));

	for (size_t i = 0; i < count; i++)
		blocks[i] = pinbuf_malloc(i % 61 + 1);
	for (size_t i = 0; i < count; i++) {
		struct pinbuf_info info = block_at(blocks[i] + i % 61);

		ASSERT_EQ(blocks[i], info.base);
		ASSERT_EQ(i % 61 + 1, info.size);
	}
	pinbuf_walk(count_block, &walked);
	EXPECT_EQ(count, walked);
	for (size_t i = 0; i < count; i++)
		ASSERT_EQ(0, pinbuf_free(blocks[i]));
	pinbuf_trim();
	EXPECT_EQ(0, held_bytes());
	free(blocks);
}

TEST(of_nested_blocks_the_inner_one_is_found)
{
	char *block = pinbuf_malloc(2000);
	struct pinbuf *outer = pinbuf_wrap(block + 10, 1000, NULL, NULL);
	struct pinbuf *inner = pinbuf_wrap(block + 20, 900, NULL, NULL);
	struct pinbuf *innermost = pinbuf_wrap(block + 30, 5, NULL, NULL);

	EXPECT_EQ(2000, block_at(block + 9).size);
	EXPECT_EQ(1000, block_at(block + 19).size);
	EXPECT_EQ(900, block_at(block + 29).size);
	EXPECT_EQ(5, block_at(block + 30).size);
	EXPECT_EQ(outer, pinbuf_owner(block + 19));
	EXPECT_EQ(inner, pinbuf_owner(block + 29));
	EXPECT_EQ(block_at(block).guarantee, block_at(block + 30).guarantee);
	pinbuf_unref(innermost);
	EXPECT_EQ(900, block_at(block + 30).size);
}

TEST(the_owner_comes_with_a_reference)
{
	static char bytes[100];
	struct pinbuf *bufs[] = {
		pinbuf_new(100, NULL),
		pinbuf_new(100, OPTS(pinbuf_opts, .flags = PINBUF_NEW_PAGEABLE)),
		pinbuf_new_region(100, NULL),
		pinbuf_wrap(bytes, 100, NULL, NULL),
	};

	for (size_t i = 0; i < ARRAY_SIZE(bufs); i++) {
		struct pinbuf *slice = pinbuf_slice(bufs[i], 90, 10);
		char *data = pinbuf_data(bufs[i]);

		ASSERT_EQ(bufs[i], pinbuf_owner(data + 99));
		EXPECT_EQ(pinbuf_kind_of(bufs[i]), block_at(data).kind);
		pinbuf_unref(slice);
		pinbuf_unref(bufs[i]);
		EXPECT_TRUE(finds_exactly(data, 100));
		pinbuf_unref(bufs[i]);
		EXPECT_EQ(ENOENT, error_of(pinbuf_owner(data)));
		EXPECT_EQ(-ENOENT, pinbuf_lookup(data, NULL));
	}
	EXPECT_EQ(ENOENT, error_of(pinbuf_owner(pinbuf_malloc(1))));
}

static _Atomic(char *) recent[8];
static atomic_bool finished;
static char *lasting;

static struct pinbuf *random_buffer(uint64_t *random)
{
	size_t size = test_random_size(random, 1, KiB(64));

	if (!test_random_below(random, 50))
		return pinbuf_new_region(size, NULL);
	return pinbuf_new(size, OPTS(pinbuf_opts,
				     .flags = test_random(random) % 2 ? PINBUF_NEW_PAGEABLE : 0));
}

static void *churn(void *number)
{
	uint64_t random = test_seed() + (size_t)number;

	for (int i = test_is_slow() ? 400 : 10000; i; i--) {
		size_t size = test_random_size(&random, 1, KiB(256));
		char *block = i % 2 ? pinbuf_malloc(size) : pinbuf_scratch_alloc(0, size);
		struct pinbuf *buf = random_buffer(&random);

		CHECK(buf && finds_exactly(block, size));
		recent[i % 4] = block + size / 2;
		recent[i % 4 + 4] = pinbuf_data(buf);
		CHECK(!pinbuf_free(block));
		pinbuf_unref(buf);
		if (!(i % 200))
			pinbuf_trim();
	}
	return NULL;
}

static void *look(void *unused)
{
	for (size_t i = 0, walked = 0; !finished; i++) {
		char *ptr = recent[i % ARRAY_SIZE(recent)];
		struct pinbuf_info info = block_at(ptr);
		struct pinbuf *owner = pinbuf_owner(ptr);

		CHECK(!info.base || (size_t)(ptr - (char *)info.base) < info.size);
		CHECK(!owner || block_at(ptr).base == pinbuf_data(owner));
		CHECK(finds_exactly(lasting, 5000));
		pinbuf_unref(owner);
		if (!(i % 64))
			pinbuf_walk(count_block, &walked);
	}
	return NULL;
}

TEST(lookups_race_with_frees_and_trims)
{
	pthread_t looker;

	lasting = pinbuf_malloc(5000);
	looker = start_thread(look, NULL);
	on_threads(2, churn);
	finished = true;
	join_thread(looker);
	pinbuf_free(lasting);
	pinbuf_trim();
	EXPECT_EQ(0, held_bytes());
}

TEST_HARNESS_MAIN
