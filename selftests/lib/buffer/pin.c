// SPDX-License-Identifier: GPL-2.0
/* What hooks hear of pinning in place, and of a region that is unpinned. */
#include "common/library.h"

#define MAX_CALLS 4096

/* A cookie is the number of its attach. */
static struct pinbuf_region_info attached[MAX_CALLS];
static atomic_bool detached[MAX_CALLS];
static atomic_int attaches, live, refusal;

static int attach(void *context, const struct pinbuf_region_info *region, uint64_t *cookie)
{
	if (refusal && context)
		return refusal;
	*cookie = attaches++;
	CHECK(*cookie < MAX_CALLS);
	attached[*cookie] = *region;
	live++;
	return 0;
}

static void detach(void *context, const struct pinbuf_region_info *region, uint64_t cookie)
{
	CHECK(region->base == attached[cookie].base && region->size == attached[cookie].size);
	CHECK(!atomic_exchange(&detached[cookie], true));
	live--;
}

/* With a @context, it can be made to refuse. */
static struct pinbuf_hook *add(enum pinbuf_memory memory, uint64_t flags, void *context)
{
	return pinbuf_hook_add(pinbuf_default_heap(memory),
			       OPTS(pinbuf_hook_ops, .attach = attach, .detach = detach,
				    .context = context, .flags = flags));
}

TEST(only_a_hook_that_asks_hears_of_pins)
{
	char *own = map_pages(2);
	struct pinbuf_hook *hook;
	uint64_t cookie;
	size_t offset;

	EXPECT_EQ(EINVAL, error_of(add(PINBUF_MEMORY_SHARED, PINBUF_HOOK_IN_PLACE, NULL)));
	ASSERT_NE(NULL, add(PINBUF_MEMORY_PRIVATE, 0, NULL));
	hook = add(PINBUF_MEMORY_PRIVATE, PINBUF_HOOK_IN_PLACE | PINBUF_HOOK_PINS, NULL);
	ASSERT_EQ(0, pinbuf_pin(own + 10, PAGE));
	ASSERT_EQ(1, attaches + 0);
	EXPECT_TRUE(attached[0].base == own + 10 && attached[0].size == PAGE);
	EXPECT_EQ(test_guarantee(), attached[0].guarantee);
	EXPECT_EQ(PINBUF_MEMORY_DEFAULT, attached[0].memory);
	EXPECT_EQ(0, pinbuf_hook_cookie(hook, own + 15, &cookie, &offset));
	EXPECT_TRUE(cookie == 0 && offset == 5);
	EXPECT_EQ(-ENOENT, pinbuf_hook_cookie(hook, own + 9, NULL, NULL));

	ASSERT_EQ(0, pinbuf_hook_remove(hook));
	EXPECT_EQ(0, live + 0);
	EXPECT_EQ(test_guarantee(), block_at(own + 10).guarantee);
	EXPECT_EQ(0, pinbuf_unpin(own + 10, PAGE));
}

TEST(of_equal_pins_the_newest_goes_first)
{
	char *own = map_pages(1);

	ASSERT_NE(NULL, add(PINBUF_MEMORY_PRIVATE, PINBUF_HOOK_IN_PLACE, NULL));
	for (int i = 0; i < 8; i++)
		ASSERT_EQ(0, pinbuf_pin(own, 100 + i % 2));
	for (int i = 6; i >= 0; i -= 2)
		EXPECT_TRUE(!pinbuf_unpin(own, 100) && detached[i]);
	EXPECT_EQ(-ENOENT, pinbuf_unpin(own, 100));
	EXPECT_EQ(4, live + 0);
}

TEST(a_hook_that_refuses_leaves_nothing_pinned)
{
	char *own = map_pages(1);

	ASSERT_NE(NULL, add(PINBUF_MEMORY_PRIVATE, PINBUF_HOOK_IN_PLACE, NULL));
	ASSERT_NE(NULL, add(PINBUF_MEMORY_PRIVATE, PINBUF_HOOK_IN_PLACE, own));
	refusal = -EBUSY;
	EXPECT_EQ(-EBUSY, pinbuf_pin(own, PAGE));
	EXPECT_TRUE(error_says("a hook refused"));
	EXPECT_TRUE(attaches == 1 && !live);
	EXPECT_EQ(-ENOENT, pinbuf_lookup(own, NULL));
}

TEST(a_forked_child_tells_no_hook)
{
	char *own = map_pages(1);
	pid_t child;

	ASSERT_NE(NULL, add(PINBUF_MEMORY_PRIVATE, PINBUF_HOOK_IN_PLACE, NULL));
	ASSERT_EQ(0, pinbuf_pin(own, PAGE));
	child = fork();
	if (!child)
		_exit(pinbuf_unpin(own, PAGE) != -ENOENT || pinbuf_pin(own, 1) || live != 1);
	EXPECT_EQ(0, test_wait(child));
}

static char *common_page;

static void *pin_or_hook(void *number)
{
	char *own = common_page + 64 * (size_t)number;

	for (int round = 0; round < (test_is_slow() ? 4 : 50); round++) {
		struct pinbuf_hook *hook = add(PINBUF_MEMORY_PRIVATE, PINBUF_HOOK_IN_PLACE, NULL);

		CHECK(hook && !pinbuf_pin(own, 64));
		CHECK(!pinbuf_hook_cookie(hook, own, NULL, NULL));
		CHECK(!pinbuf_hook_remove(hook) && !pinbuf_unpin(own, 64));
	}
	return NULL;
}

TEST(pins_and_hooks_come_and_go_on_several_threads)
{
	common_page = map_pages(1);
	on_threads(4, pin_or_hook);
	EXPECT_EQ(0, live + 0);
}

TEST(an_unpinned_region_keeps_its_blocks_and_gets_no_more)
{
	char *block = filled(pinbuf_malloc(KiB(100)), KiB(100), 0), *next;
	struct pinbuf_region_info region = region_at(block);

	/* This one waits in the thread's cache. */
	pinbuf_free(pinbuf_malloc(100));
	ASSERT_NE(NULL, add(PINBUF_MEMORY_PRIVATE, PINBUF_HOOK_PINS, NULL));
	ASSERT_EQ(0, pinbuf_set_require(PINBUF_PAGEABLE));
	for (int again = 0; again < 2; again++)
		ASSERT_EQ(0, pinbuf_unpin_region(block + 5));
	EXPECT_EQ(PINBUF_PAGEABLE, block_at(block).guarantee);
	EXPECT_TRUE(is_intact(block, KiB(100), 0));
	EXPECT_TRUE(test_uses_device() || !kernel_bytes());
	ASSERT_NE(NULL, add(PINBUF_MEMORY_PRIVATE, PINBUF_HOOK_PINS, NULL));
	EXPECT_EQ(0, live + 0);

	next = pinbuf_malloc(100);
	EXPECT_NE(region.base, region_at(next).base);
	ASSERT_EQ(0, pinbuf_free(block));
	EXPECT_EQ(region_at(next).size, held_bytes());
}

TEST(only_a_private_heaps_region_can_be_unpinned)
{
	EXPECT_EQ(-EINVAL, pinbuf_unpin_region(NULL));
	EXPECT_EQ(-EINVAL, pinbuf_unpin_region(map_pages(1)));
	EXPECT_EQ(-EINVAL, pinbuf_unpin_region(pinbuf_data(pinbuf_new(100, NULL))));
}

TEST_HARNESS_MAIN
