// SPDX-License-Identifier: GPL-2.0
/* Pinning the caller's memory in place. */
#include <fcntl.h>

#include "system.h"

#define PAGES 24
#define PINS 8

static enum pinbuf_guarantee guarantee_of(void *ptr, size_t size)
{
	struct pinbuf *buf = pinbuf_wrap(ptr, size, NULL, NULL);
	enum pinbuf_guarantee guarantee = pinbuf_guarantee_of(buf);

	pinbuf_unref(buf);
	return guarantee;
}

TEST(a_pin_takes_whole_pages_and_is_found_by_its_bytes)
{
	char *pages = filled(map_pages(4), 4 * PAGE, 0);
	char *start = pages + PAGE - 1;
	uint64_t before = kernel_bytes();

	ASSERT_EQ(0, pinbuf_pin(start, 2));
	EXPECT_EQ(before + 2 * PAGE, kernel_bytes());
	EXPECT_EQ(start, block_at(start + 1).base);
	EXPECT_EQ(PINBUF_KIND_PIN, block_at(start).kind);
	EXPECT_EQ(test_guarantee(), block_at(start).guarantee);
	EXPECT_EQ(-ENOENT, pinbuf_lookup(start + 2, NULL));
	EXPECT_EQ(test_guarantee(), guarantee_of(pages, 2 * PAGE));
	EXPECT_EQ(PINBUF_PAGEABLE, guarantee_of(pages, 2 * PAGE + 1));
	EXPECT_EQ(-EINVAL, pinbuf_free(start));

	EXPECT_EQ(-ENOENT, pinbuf_unpin(start, 1));
	EXPECT_EQ(0, pinbuf_unpin(start, 2));
	EXPECT_EQ(-ENOENT, pinbuf_unpin(start, 2));
	EXPECT_EQ(before, kernel_bytes());
	EXPECT_TRUE(is_intact(pages, 4 * PAGE, 0));
}

/* The module charges each pin; mlock() counts each page once. */
static uint64_t expected_bytes(const int *depths)
{
	bool each_pin = test_uses_device();
	uint64_t pages = 0;

	for (int i = 0; i < PAGES; i++)
		pages += each_pin ? depths[i] : depths[i] > 0;
	return pages * PAGE;
}

TEST(overlapping_pins_agree_with_a_count_for_each_page)
{
	enum pinbuf_guarantee pinned = test_guarantee();
	uint64_t random = test_seed(), before = kernel_bytes();
	size_t firsts[PINS], counts[PINS] = { 0 };
	char *pages = map_pages(PAGES);
	int depths[PAGES] = { 0 };

	for (int step = test_is_slow() ? 60 : 1000; step; step--) {
		size_t pin = test_random_below(&random, PINS);
		int change = counts[pin] ? -1 : 1;

		if (change > 0) {
			firsts[pin] = test_random_below(&random, PAGES);
			counts[pin] = test_random_size(&random, 1, PAGES - firsts[pin]);
		}
		ASSERT_EQ(0, (change > 0 ? pinbuf_pin : pinbuf_unpin)(pages + firsts[pin] * PAGE,
								      counts[pin] * PAGE));
		for (size_t i = 0; i < counts[pin]; i++)
			depths[firsts[pin] + i] += change;
		if (change < 0)
			counts[pin] = 0;
		ASSERT_EQ(before + expected_bytes(depths), kernel_bytes());
		for (int i = 0; i < PAGES; i++)
			ASSERT_EQ(depths[i] ? pinned : PINBUF_PAGEABLE,
				  guarantee_of(pages + i * PAGE, PAGE));
	}
}

TEST(unpinning_part_of_a_region_leaves_it_as_it_was)
{
	for (int memory = PINBUF_MEMORY_SHARED; memory <= PINBUF_MEMORY_PRIVATE; memory++) {
		char *data = pinbuf_data(
			pinbuf_new_region(4 * PAGE, OPTS(pinbuf_region_opts, .memory = memory)));
		uint64_t before = kernel_bytes();

		ASSERT_EQ(0, pinbuf_pin(data + PAGE, PAGE));
		ASSERT_EQ(0, pinbuf_unpin(data + PAGE, PAGE));
		EXPECT_EQ(before, kernel_bytes());
		EXPECT_EQ(test_guarantee(), block_at(data + PAGE).guarantee);
	}
}

TEST(what_cannot_be_pinned_is_refused_and_leaves_nothing)
{
	int file = open(test_file(PAGE, 0), O_RDONLY);
	char *past_end = mmap(NULL, 2 * PAGE, PROT_READ, MAP_SHARED, file, 0);
	char *holed = map_pages(3), *guarded = map_pages(2);
	uint64_t before = kernel_bytes();

	EXPECT_EQ(-EINVAL, pinbuf_pin(NULL, 1));
	EXPECT_EQ(-EINVAL, pinbuf_pin(holed, 0));
	EXPECT_EQ(-EINVAL, pinbuf_pin(holed, SIZE_MAX));
	mprotect(guarded + PAGE, PAGE, PROT_NONE);
	EXPECT_EQ(-EFAULT, pinbuf_pin(guarded, 2 * PAGE));
	EXPECT_EQ(-EFAULT, pinbuf_pin(past_end, 2 * PAGE));
	munmap(holed + PAGE, PAGE);
	EXPECT_EQ(-EFAULT, pinbuf_pin(holed, 3 * PAGE));
	EXPECT_EQ(before, kernel_bytes());
	EXPECT_EQ(-ENOENT, pinbuf_lookup(holed, NULL));
}

TEST(a_refused_pin_spares_the_one_that_it_overlaps)
{
	char *pages = map_pages(8);

	setenv("PINBUF_BACKEND", "fallback", 1);
	ASSERT_EQ(0, test_become_user(4 * PAGE));
	ASSERT_EQ(0, pinbuf_pin(pages + PAGE, 2 * PAGE));
	EXPECT_EQ(-ENOMEM, pinbuf_pin(pages, 8 * PAGE));
	EXPECT_TRUE(error_says("ulimit -l"));
	EXPECT_EQ(2 * PAGE, kernel_bytes());

	pinbuf_set_require(PINBUF_PAGEABLE);
	ASSERT_EQ(0, pinbuf_pin(pages, 8 * PAGE));
	EXPECT_EQ(PINBUF_PAGEABLE, block_at(pages).guarantee);
	EXPECT_EQ(0, pinbuf_unpin(pages, 8 * PAGE));
	EXPECT_EQ(2 * PAGE, kernel_bytes());
}

static char *contested;

static void *pin_and_unpin(void *number)
{
	char *start = contested + (size_t)number * PAGE;

	for (int i = test_is_slow() ? 40 : 1000; i; i--)
		CHECK(!pinbuf_pin(start, 3 * PAGE) && !pinbuf_unpin(start, 3 * PAGE));
	return NULL;
}

TEST(threads_that_pin_and_unpin_spare_a_lasting_pin)
{
	uint64_t before = kernel_bytes();

	contested = map_pages(5);
	ASSERT_EQ(0, pinbuf_pin(contested + 2 * PAGE, 1));
	on_threads(3, pin_and_unpin);
	EXPECT_EQ(before + PAGE, kernel_bytes());
}

TEST(a_child_has_no_pins_and_can_make_its_own)
{
	char *page = filled(map_pages(1), PAGE, 0);
	pid_t child;

	ASSERT_EQ(0, pinbuf_pin(page, PAGE));
	child = fork();
	if (!child) {
		CHECK(guarantee_of(page, PAGE) == PINBUF_PAGEABLE && is_intact(page, PAGE, 0));
		CHECK(pinbuf_unpin(page, PAGE) == -ENOENT);
		CHECK(!pinbuf_pin(page, PAGE) && block_at(page).guarantee == test_guarantee());
		_exit(0);
	}
	EXPECT_EQ(0, test_wait(child));
	EXPECT_EQ(test_guarantee(), block_at(page).guarantee);
	EXPECT_EQ(0, pinbuf_unpin(page, PAGE));
}

TEST(a_child_can_pin_a_hugetlb_region_for_itself)
{
	const char *pool = "/proc/sys/vm/nr_hugepages";
	size_t size = PAGE * (PAGE / 8);
	uint64_t before = read_number(pool);
	struct pinbuf *buf;
	pid_t child;

	NEED_SYSTEM();
	NEED_DEVICE_BACKEND();
	ASSERT_EQ(0, write_number(pool, before + 1));
	buf = pinbuf_new_region(size, OPTS(pinbuf_region_opts, .flags = PINBUF_REGION_HUGETLB));
	EXPECT_EQ(0, write_number(pool, before));
	ASSERT_NE(NULL, buf);
	child = fork();
	if (!child) {
		CHECK(!pinbuf_pin(pinbuf_data(buf), size));
		_exit(pinbuf_guarantee_of(buf) != PINBUF_PINNED);
	}
	EXPECT_EQ(0, test_wait(child));
	pinbuf_unref(buf);
}

TEST_HARNESS_MAIN
