// SPDX-License-Identifier: GPL-2.0
/* Registration hooks. */
#include <sys/syscall.h>

#include "common/library.h"

#define REGION KiB(64)

/* Stands for a driver. Its cookie is a region's address plus its own. */
struct driver {
	atomic_int attached, detached, refused;
	int refuse_after; /* so many attaches, if error is set */
	int error;
	void (*meanwhile)(void);
};

static uint64_t cookie_for(const struct driver *driver, const void *base)
{
	return (uintptr_t)base + (uintptr_t)driver;
}

static int attach(void *context, const struct pinbuf_region_info *region, uint64_t *cookie)
{
	struct driver *driver = context;

	if (driver->error && driver->attached >= driver->refuse_after) {
		driver->refused++;
		return driver->error;
	}
	CHECK(region_at(region->base).size == region->size);
	*cookie = cookie_for(driver, region->base);
	driver->attached++;
	if (driver->meanwhile)
		driver->meanwhile();
	return 0;
}

static void detach(void *context, const struct pinbuf_region_info *region, uint64_t cookie)
{
	struct driver *driver = context;

	CHECK(cookie == cookie_for(driver, region->base));
	CHECK(region_at(region->base).size == region->size);
	driver->detached++;
	if (driver->meanwhile)
		driver->meanwhile();
}

static struct pinbuf_heap *heap;

static struct pinbuf_hook *add(struct driver *driver, uint64_t flags)
{
	return pinbuf_hook_add(heap, OPTS(pinbuf_hook_ops, .attach = attach, .detach = detach,
					  .context = driver, .flags = flags));
}

static void make_heap(void)
{
	heap = pinbuf_heap_create(OPTS(pinbuf_heap_opts, .max_region = REGION));
}

static char *whole_region(void)
{
	return pinbuf_heap_alloc(heap, 0, REGION);
}

static bool has_cookie(const struct pinbuf_hook *hook, const struct driver *driver, const char *ptr)
{
	char *base = region_at(ptr).base;
	uint64_t cookie;
	size_t offset;

	return !pinbuf_hook_cookie(hook, ptr, &cookie, &offset) &&
	       cookie == cookie_for(driver, base) && base + offset == ptr;
}

TEST(a_hook_hears_of_each_region_once_and_of_no_block)
{
	struct driver driver = { 0 };
	struct pinbuf_hook *hook;
	struct pinbuf *own;
	char *blocks[100];

	make_heap();
	hook = add(&driver, 0);
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++) {
		blocks[i] = pinbuf_heap_alloc(heap, 0, 1024);
		ASSERT_TRUE(has_cookie(hook, &driver, blocks[i] + 1023));
	}
	own = pinbuf_new_region(10, OPTS(pinbuf_region_opts, .heap = heap));
	EXPECT_TRUE(has_cookie(hook, &driver, pinbuf_data(own)));
	EXPECT_FALSE(has_cookie(hook, &driver, pinbuf_malloc(1)));
	EXPECT_EQ(-ENOENT, pinbuf_hook_cookie(hook, NULL, NULL, NULL));
	EXPECT_EQ(3, driver.attached + 0);

	pinbuf_unref(own);
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		pinbuf_free(blocks[i]);
	EXPECT_EQ(1, driver.detached + 0);
	pinbuf_trim();
	EXPECT_EQ(3, driver.detached + 0);
	EXPECT_EQ(-ENOENT, pinbuf_hook_cookie(hook, blocks[0], NULL, NULL));
}

TEST(hooks_are_replayed_and_removed_one_by_one)
{
	struct driver first = { 0 }, second = { 0 };
	struct pinbuf_hook *hooks[2];
	char *block;

	make_heap();
	block = whole_region();
	hooks[0] = add(&first, 0);
	whole_region();
	hooks[1] = add(&second, 0);
	EXPECT_TRUE(first.attached == 2 && second.attached == 2);
	EXPECT_TRUE(has_cookie(hooks[0], &first, block) && has_cookie(hooks[1], &second, block));

	EXPECT_EQ(0, pinbuf_hook_remove(hooks[0]));
	EXPECT_TRUE(first.detached == 2 && second.detached == 0);
	EXPECT_TRUE(has_cookie(hooks[1], &second, whole_region()));
	pinbuf_heap_destroy(heap, NULL, NULL);
	EXPECT_TRUE(first.attached == 2 && first.detached == 2 && second.detached == 3);
}

TEST(a_failing_hook_fails_the_allocation_cleanly)
{
	static const struct {
		int result, code;
		const char *remedy;
	} errors[] = { { -ENOSPC, ENOSPC, "more regions" },
		       { -ENOMEM, ENOMEM, "ulimit -l" },
		       { -EAGAIN, EAGAIN, "try again" },
		       { 1, EIO, "its attach function" } };
	struct driver good = { 0 }, bad = { 0 };
	uint64_t before = kernel_bytes();

	make_heap();
	add(&good, 0);
	add(&bad, 0);
	for (size_t i = 0; i < ARRAY_SIZE(errors); i++) {
		bad.error = errors[i].result;
		EXPECT_EQ(errors[i].code, error_of(whole_region()));
		EXPECT_TRUE(error_says("a hook refused") && error_says(errors[i].remedy));
		EXPECT_TRUE(good.attached && good.attached == good.detached && !bad.detached);
		EXPECT_EQ(0, held_bytes());
		EXPECT_EQ(before, kernel_bytes());
	}
	bad.error = 0;
	EXPECT_EQ(0, error_of(whole_region()));
}

static void dawdle(void)
{
	usleep(1000);
}

TEST(a_lasting_refusal_is_repeated_without_asking_until_something_changes)
{
	struct driver slow = { .meanwhile = dawdle }, full = { .error = -ENOMEM };

	make_heap();
	add(&slow, 0);
	add(&full, 0);
	for (int i = 0; i < 1000; i++)
		ASSERT_TRUE(error_of(whole_region()) == ENOMEM && error_says("a hook refused"));
	EXPECT_LT(full.refused + 0, 200);
	full.error = 0;
	ASSERT_NE(NULL, pinbuf_malloc(1));
	EXPECT_NE(NULL, whole_region());
}

static void check_first_thread(void)
{
	CHECK(syscall(SYS_gettid) == getpid());
	dawdle();
}

TEST(a_blocking_load_calls_hooks_on_its_own_thread)
{
	struct driver driver = { .meanwhile = check_first_thread };
	const char *path = test_file(MiB(16), 0);
	struct pinbuf_file_range ranges[8];
	struct pinbuf *bufs[ARRAY_SIZE(ranges)];

	pinbuf_set_threads(3);
	heap = pinbuf_heap_create(NULL);
	add(&driver, 0);
	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++)
		ranges[i] = (struct pinbuf_file_range){ i * MiB(2), MiB(2) };
	ASSERT_EQ(0, pinbuf_load_ranges(path, ranges, ARRAY_SIZE(ranges), bufs,
					OPTS(pinbuf_load_opts, .heap = heap)));
	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++)
		EXPECT_TRUE(is_intact(pinbuf_data(bufs[i]), MiB(2), i * MiB(2)));
	EXPECT_LT(1, driver.attached + 0);
}

TEST(a_failed_replay_is_undone)
{
	struct driver driver = { .refuse_after = 2, .error = -ENOSPC };

	make_heap();
	for (int i = 0; i < 3; i++)
		whole_region();
	EXPECT_EQ(ENOSPC, error_of(add(&driver, 0)));
	EXPECT_EQ(2, driver.detached + 0);
	EXPECT_EQ(0, error_of(whole_region()));

	EXPECT_EQ(EINVAL, error_of(add(&driver, 2)));
	EXPECT_EQ(EINVAL, error_of(pinbuf_hook_add(heap, NULL)));
	EXPECT_EQ(0, pinbuf_hook_remove(NULL));
}

TEST(a_hook_that_pins_lifts_the_need_for_mlock)
{
	struct driver driver = { 0 };
	struct pinbuf_hook *hook;
	char *block;

	setenv("PINBUF_BACKEND", "fallback", 1);
	ASSERT_EQ(0, test_become_user(0));
	pinbuf_set_require(PINBUF_PINNED);
	make_heap();
	hook = add(&driver, PINBUF_HOOK_PINS);
	block = filled(pinbuf_heap_alloc(heap, 0, 100), 100, 0);
	EXPECT_EQ(PINBUF_PINNED, block_at(block).guarantee);
	EXPECT_EQ(0, kernel_bytes());

	pinbuf_hook_remove(hook);
	EXPECT_EQ(PINBUF_PAGEABLE, block_at(block).guarantee);
	EXPECT_TRUE(is_intact(block, 100, 0));
	EXPECT_EQ(ENODEV, error_of(pinbuf_heap_alloc(heap, 0, 100)));
}

TEST(regions_fall_back_to_mlock_when_the_last_pinning_hook_goes)
{
	struct driver driver = { 0 };
	struct pinbuf_hook *hooks[2];
	char *block;

	setenv("PINBUF_BACKEND", "fallback", 1);
	make_heap();
	hooks[0] = add(&driver, PINBUF_HOOK_PINS);
	hooks[1] = add(&driver, PINBUF_HOOK_PINS);
	block = whole_region();
	pinbuf_hook_remove(hooks[0]);
	EXPECT_EQ(PINBUF_PINNED, block_at(block).guarantee);
	pinbuf_hook_remove(hooks[1]);
	EXPECT_EQ(PINBUF_LOCKED, block_at(block).guarantee);
	EXPECT_EQ(REGION, kernel_bytes());
}

static void *use_the_library(void *number)
{
	pinbuf_unref(pinbuf_new_region(1, NULL));
	stats_of(heap);
	return NULL;
}

static void use_the_library_inside(void)
{
	struct driver unused = { 0 };

	use_the_library(NULL);
	on_threads(1, use_the_library);
	pinbuf_trim();
	CHECK(error_of(pinbuf_new_region(1, OPTS(pinbuf_region_opts, .heap = heap))) == EDEADLK);
	CHECK(error_of(whole_region()) == EDEADLK);
	CHECK(error_of(add(&unused, 0)) == EDEADLK);
}

TEST(callbacks_hold_no_lock_and_cannot_recurse)
{
	struct driver driver = { .meanwhile = use_the_library_inside };

	make_heap();
	add(&driver, 0);
	ASSERT_EQ(0, pinbuf_free(whole_region()));
	pinbuf_trim();
	EXPECT_TRUE(driver.attached == 1 && driver.detached == 1);
}

TEST(a_child_calls_no_hook_and_loses_its_pins)
{
	struct driver driver = { 0 };
	struct pinbuf_hook *hook;
	char *block;
	pid_t child;

	make_heap();
	hook = add(&driver, PINBUF_HOOK_PINS);
	block = whole_region();
	child = fork();
	if (!child) {
		CHECK(block_at(block).guarantee == PINBUF_PAGEABLE);
		CHECK(!has_cookie(hook, &driver, block) && !pinbuf_free(block));
		CHECK(block_at(whole_region()).guarantee == test_guarantee());
		CHECK(!pinbuf_hook_remove(hook));
		CHECK(driver.attached == 1 && !driver.detached);
		_exit(0);
	}
	EXPECT_EQ(0, test_wait(child));
	EXPECT_TRUE(has_cookie(hook, &driver, block));
}

static atomic_bool finished;
static struct driver steady;
static struct pinbuf_hook *steady_hook;

static void *grow_and_trim(void *unused)
{
	while (!finished) {
		char *block = whole_region();

		CHECK(block && has_cookie(steady_hook, &steady, block));
		pinbuf_free(block);
		pinbuf_trim();
	}
	return NULL;
}

TEST(hooks_come_and_go_while_regions_do)
{
	pthread_t growers[2];

	make_heap();
	steady_hook = add(&steady, 0);
	for (int i = 0; i < 2; i++)
		growers[i] = start_thread(grow_and_trim, NULL);
	for (int i = 0; steady.attached < (test_is_slow() ? 40 : 1000); i++) {
		struct driver driver = { 0 };
		struct pinbuf_hook *hook = add(&driver, i % 2 ? PINBUF_HOOK_PINS : 0);

		usleep(50);
		CHECK(hook && !pinbuf_hook_remove(hook));
		CHECK(driver.attached == driver.detached);
	}
	finished = true;
	for (int i = 0; i < 2; i++)
		join_thread(growers[i]);
	pinbuf_trim();
	EXPECT_TRUE(steady.attached == steady.detached);
}

TEST_HARNESS_MAIN
