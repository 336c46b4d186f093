// SPDX-License-Identifier: GPL-2.0
/* The three guarantees against the kernel's own figures, and what is said when one is refused. */
#include "system.h"

#define COLLAPSE 25

static bool is_resident(void *start, size_t size)
{
	unsigned char present;

	for (size_t at = 0; at < size; at += size / 8)
		if (mincore((char *)start + at / PAGE * PAGE, 1, &present) || !(present & 1))
			return false;
	return true;
}

TEST(the_kernel_counts_a_region_for_as_long_as_it_lives)
{
	size_t huge_page = PAGE * (PAGE / 8), size = huge_page + PAGE;
	uint64_t before = kernel_bytes();

	NEED_LOCKED(size);
	for (size_t i = 0; i < ARRAY_SIZE(memories); i++) {
		struct pinbuf *buf = new_region(size - 1, memories[i]);
		char *data = pinbuf_data(buf);
		struct pinbuf_region_info region = region_at(data + size - 1);

		ASSERT_TRUE(is_aligned(data, huge_page));
		EXPECT_EQ(before + size, kernel_bytes());
		EXPECT_TRUE(is_resident(data, size));
		EXPECT_TRUE(is_zero(data, size));
		EXPECT_EQ(test_guarantee(), pinbuf_guarantee_of(buf));
		EXPECT_EQ(test_guarantee(), region.guarantee);
		EXPECT_EQ(test_uses_device() ? PINBUF_BACKEND_DEVICE :
			  test_uses_uring()  ? PINBUF_BACKEND_URING :
					       PINBUF_BACKEND_FALLBACK,
			  region.backend);
		EXPECT_EQ(memories[i], region.memory);
		EXPECT_EQ(data, region.base);
		EXPECT_EQ(size, region.size);
		pinbuf_unref(buf);
		EXPECT_EQ(before, kernel_bytes());
		EXPECT_EQ(-ENOENT, pinbuf_region_of(data, &region));
	}
}

TEST(huge_regions_are_mapped_by_2_mib_entries)
{
	size_t huge;

	for (size_t i = 0; i < ARRAY_SIZE(memories); i++) {
		struct pinbuf *buf =
			pinbuf_new_region(1, OPTS(pinbuf_region_opts, .memory = memories[i],
						  .flags = PINBUF_REGION_HUGE));

		NEED(buf || !error_says("no huge pages"), "needs a transparent huge page");
		ASSERT_EQ(0, pinbuf_huge_bytes(pinbuf_data(buf), MiB(2), &huge));
		EXPECT_EQ(MiB(2), huge);
		pinbuf_unref(buf);
	}
	ASSERT_EQ(0, pinbuf_huge_bytes(filled(map_pages(1), PAGE, 0), PAGE, &huge));
	EXPECT_EQ(0, huge);
}

static bool setting_is(const char *file, const char *value)
{
	char path[80];

	snprintf(path, sizeof(path), "/sys/kernel/mm/transparent_hugepage/%s", file);
	return strstr(read_text(path), value);
}

/* As before Linux 6.1. Shared memory has a setting of its own, which is mostly off. */
TEST(without_collapsing_a_huge_region_works_where_a_fault_gives_huge_pages)
{
	struct pinbuf_region_opts *opts = OPTS(pinbuf_region_opts, .flags = PINBUF_REGION_HUGE,
					       .memory = PINBUF_MEMORY_PRIVATE);
	size_t huge, size = PAGE * PAGE / 8;

	NEED(setting_is("enabled", "[always]") || setting_is("enabled", "[madvise]"),
	     "needs a transparent huge page");
	refuse_call(SYS_madvise, COLLAPSE, EINVAL);
	ASSERT_EQ(0, pinbuf_huge_bytes(pinbuf_data(pinbuf_new_region(1, opts)), size, &huge));
	EXPECT_EQ(size, huge);

	ASSERT_EQ(0, prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0));
	EXPECT_EQ(ENOMEM, error_of(pinbuf_new_region(1, opts)));
	EXPECT_TRUE(error_says("no huge pages"));
}

static off_t size_of_core_with_a_reserve(unsigned int flags)
{
	struct stat core;

	CHECK(!chdir(getenv("PINBUF_TEST_DIR")));
	if (!fork()) {
		CHECK(!setrlimit(RLIMIT_CORE, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY }));
		CHECK(!pinbuf_heap_reserve(
			pinbuf_heap_create(OPTS(pinbuf_heap_opts, .flags = flags)), MiB(16)));
		signal(SIGABRT, SIG_DFL);
		abort();
	}
	CHECK(wait(NULL) > 0 && !stat("core", &core) && !unlink("core"));
	return core.st_blocks * 512;
}

TEST(a_flag_leaves_a_heap_out_of_core_files)
{
	NEED_SYSTEM();
	NEED_DISK_DIR();
	NEED(!access("/proc/sys/kernel/core_pattern", F_OK), "needs a kernel with core files");
	EXPECT_GT(size_of_core_with_a_reserve(0), MiB(16));
	EXPECT_LT(size_of_core_with_a_reserve(PINBUF_REGION_NO_DUMP), MiB(12));
}

TEST(an_ordinary_user_works_within_8_mib)
{
	struct pinbuf *buf;
	void *block;

	ASSERT_EQ(0, test_become_user(MiB(8)));
	ASSERT_EQ(0, pinbuf_set_backend(PINBUF_BACKEND_FALLBACK));
	block = pinbuf_malloc(100);
	buf = pinbuf_new(100, NULL);
	EXPECT_EQ(PINBUF_LOCKED, block_at(block).guarantee);
	EXPECT_EQ(PINBUF_LOCKED, pinbuf_guarantee_of(buf));
	EXPECT_EQ(0, pinbuf_free(pinbuf_scratch_alloc(0, MiB(3))));
	pinbuf_free(block);
	pinbuf_unref(buf);
	EXPECT_EQ(PINBUF_LOCKED, block_at(pinbuf_malloc(MiB(8))).guarantee);
}

TEST(past_the_lock_limit_the_refusal_names_it_and_the_remedies)
{
	setenv("PINBUF_BACKEND", "fallback", 1);
	ASSERT_EQ(0, test_become_user(KiB(256)));
	EXPECT_EQ(PINBUF_LOCKED, block_at(pinbuf_malloc(100)).guarantee);
	for (size_t i = 0; i < ARRAY_SIZE(memories); i++) {
		EXPECT_EQ(ENOMEM, error_of(new_region(KiB(512), memories[i])));
		EXPECT_TRUE(error_says("RLIMIT_MEMLOCK of 262144") && error_says("ulimit -l"));
	}
	EXPECT_EQ(ENOMEM, error_of(pinbuf_malloc(KiB(512))));
	EXPECT_TRUE(error_says("PINBUF_REQUIRE=none"));
	EXPECT_EQ(held_bytes(), kernel_bytes());
}

TEST(pageable_memory_is_given_only_while_it_is_accepted)
{
	char *weak;

	setenv("PINBUF_BACKEND", "fallback", 1);
	ASSERT_EQ(0, test_become_user(0));
	EXPECT_EQ(ENOMEM, error_of(pinbuf_malloc(100)));
	ASSERT_EQ(0, pinbuf_set_require(PINBUF_PAGEABLE));
	weak = filled(pinbuf_malloc(100), 100, 0);
	EXPECT_EQ(PINBUF_PAGEABLE, block_at(weak).guarantee);
	EXPECT_EQ(0, kernel_bytes());

	/* The region has room, and the thread's cache has blocks of it. */
	ASSERT_EQ(0, pinbuf_set_require(PINBUF_LOCKED));
	EXPECT_EQ(ENOMEM, error_of(pinbuf_malloc(100)));
	EXPECT_TRUE(is_intact(weak, 100, 0));
	EXPECT_EQ(0, pinbuf_free(weak));
	EXPECT_EQ(0, held_bytes());
}

TEST(a_heap_of_best_effort_relaxes_the_requirement_for_itself_alone)
{
	struct pinbuf_heap *heap =
		pinbuf_heap_create(OPTS(pinbuf_heap_opts, .flags = PINBUF_REGION_BEST_EFFORT));

	setenv("PINBUF_BACKEND", "fallback", 1);
	ASSERT_EQ(0, test_become_user(MiB(4)));
	EXPECT_EQ(PINBUF_LOCKED, block_at(pinbuf_heap_alloc(heap, 0, 100)).guarantee);
	EXPECT_EQ(PINBUF_PAGEABLE, block_at(pinbuf_heap_alloc(heap, 0, MiB(8))).guarantee);
	EXPECT_EQ(ENOMEM, error_of(pinbuf_malloc(MiB(8))));
}

TEST(a_heap_that_is_not_to_be_pinned_is_locked_on_every_back_end)
{
	struct pinbuf_heap *heap =
		pinbuf_heap_create(OPTS(pinbuf_heap_opts, .flags = PINBUF_REGION_NO_PIN));
	char *block;

	NEED_LOCKED(MiB(4));
	block = pinbuf_heap_alloc(heap, 0, 100);
	EXPECT_EQ(PINBUF_LOCKED, block_at(block).guarantee);
	ASSERT_EQ(0, pinbuf_set_require(PINBUF_PINNED));
	EXPECT_EQ(region_at(block).base, region_at(pinbuf_heap_alloc(heap, 0, 100)).base);
	EXPECT_EQ(PINBUF_LOCKED, block_at(pinbuf_heap_alloc(heap, 0, MiB(2))).guarantee);
	EXPECT_EQ(EINVAL, error_of(pinbuf_new_region(1, OPTS(pinbuf_region_opts,
							     .flags = PINBUF_REGION_NO_PIN |
								      PINBUF_REGION_CONTIGUOUS))));
}

TEST(the_fallback_never_passes_for_pinned)
{
	pinbuf_set_backend(PINBUF_BACKEND_FALLBACK);
	pinbuf_set_require(PINBUF_PINNED);
	EXPECT_EQ(ENODEV, error_of(pinbuf_malloc(1)));
	EXPECT_TRUE(error_says("PINBUF_REQUIRE=pinned"));
	EXPECT_EQ(-ENODEV, pinbuf_pin(map_pages(1), 1));

	pinbuf_set_require(PINBUF_PAGEABLE);
	EXPECT_EQ(EOPNOTSUPP,
		  error_of(pinbuf_new_region(1, OPTS(pinbuf_region_opts,
						     .flags = PINBUF_REGION_CONTIGUOUS))));
}

TEST(without_access_to_the_device_the_refusal_says_how_to_get_it)
{
	bool loaded = !access("/dev/pinbuf", F_OK);

	ASSERT_EQ(0, test_become_user(MiB(1)));
	NEED(!test_has_device(), "needs a user without /dev/pinbuf");
	pinbuf_set_backend(PINBUF_BACKEND_DEVICE);
	EXPECT_EQ(loaded ? EACCES : ENODEV, error_of(pinbuf_new(1, NULL)));
	EXPECT_TRUE(error_says("PINBUF_BACKEND=device"));
	EXPECT_TRUE(error_says(loaded ? "group" : "modprobe pinbuf"));
}

static uint64_t swap_cap(const char *path, uint64_t bytes)
{
	int fd = open(path, O_RDWR | O_CLOEXEC);
	char old[32] = "";

	CHECK(read(fd, old, sizeof(old) - 1) > 0 && !lseek(fd, 0, SEEK_SET));
	CHECK(dprintf(fd, "%ju", (uintmax_t)bytes) > 0);
	close(fd);
	return strtoull(old, NULL, 10);
}

TEST(a_cap_of_the_module_is_an_error_and_no_reason_to_fall_back)
{
	static const char *const caps[] = { "/sys/module/pinbuf/parameters/max_total_bytes",
					    "/sys/module/pinbuf/parameters/max_user_bytes" };

	NEED_DEVICE_BACKEND();
	NEED_SYSTEM();
	pinbuf_set_backend(PINBUF_BACKEND_AUTO);
	pinbuf_set_require(PINBUF_PAGEABLE);
	for (size_t i = 0; i < ARRAY_SIZE(caps); i++) {
		uint64_t old = swap_cap(caps[i], MiB(1));
		void *small = pinbuf_malloc(100);

		EXPECT_EQ(PINBUF_PINNED, block_at(small).guarantee);
		EXPECT_EQ(ENOMEM, error_of(pinbuf_malloc(MiB(2))));
		EXPECT_TRUE(error_says(caps[i]) && error_says("1048576"));
		EXPECT_EQ(ENOMEM, error_of(pinbuf_new(MiB(2), NULL)));
		EXPECT_TRUE(error_says(caps[i]));
		EXPECT_EQ(-ENOMEM, pinbuf_pin(map_pages(MiB(2) / PAGE), MiB(2)));
		pinbuf_free(small);
		pinbuf_trim();
		swap_cap(caps[i], old);
	}
}

TEST(more_than_the_machine_has_is_refused_without_a_kill)
{
	NEED_NO_SANITIZER();
	pinbuf_set_require(PINBUF_PAGEABLE);
	for (size_t i = 0; i < ARRAY_SIZE(memories); i++) {
		size_t size = (size_t)sysconf(_SC_PHYS_PAGES) * PAGE + GiB(1);

		EXPECT_EQ(ENOMEM, error_of(new_region(size, memories[i])));
	}
	EXPECT_EQ(0, held_bytes());
}

TEST(regions_need_no_descriptors)
{
	static struct pinbuf *bufs[10000];
	/* Only guests have the device, so they take the time for it. */
	bool briefly = test_uses_device() ? test_on_debug_kernel() : test_is_slow();
	size_t count = briefly ? 200 : ARRAY_SIZE(bufs);
	struct rlimit files = { count / 10, count / 10 };

	ASSERT_EQ(0, setrlimit(RLIMIT_NOFILE, &files));
	for (size_t i = 0; i < count; i++) {
		bufs[i] = new_region(1, memories[i % 2]);
		filled(pinbuf_data(bufs[i]), 1, i);
	}
	EXPECT_EQ(count, stats_of(NULL).regions);
	for (size_t i = 0; i < count; i++) {
		ASSERT_TRUE(is_intact(pinbuf_data(bufs[i]), 1, i));
		pinbuf_unref(bufs[i]);
	}
	EXPECT_EQ(0, held_bytes());
}

TEST(closing_every_descriptor_unpins_nothing)
{
	uint64_t before;

	ASSERT_EQ(0, error_of(new_region(1, PINBUF_MEMORY_PRIVATE)));
	ASSERT_EQ(0, error_of(new_region(1, PINBUF_MEMORY_SHARED)));
	ASSERT_EQ(0, pinbuf_pin(map_pages(1), 1));
	before = kernel_bytes();
	closefrom(3);
	EXPECT_EQ(before, kernel_bytes());
	EXPECT_EQ(0, error_of(new_region(1, PINBUF_MEMORY_SHARED)));
	EXPECT_EQ(before + PAGE, kernel_bytes());
}

TEST(a_full_descriptor_table_weakens_no_later_block)
{
	static const size_t sizes[] = { 100, MiB(3) };
	struct rlimit files = { 64, 64 };

	NEED_DEVICE_BACKEND();
	pinbuf_set_backend(PINBUF_BACKEND_AUTO);
	ASSERT_EQ(0, setrlimit(RLIMIT_NOFILE, &files));
	for (size_t i = 0; i < 2 * ARRAY_SIZE(sizes); i++) {
		int first = dup(0);
		void *weak, *later;

		while (dup(0) >= 0)
			;
		weak = pinbuf_malloc(sizes[i / 2]);
		EXPECT_EQ(PINBUF_LOCKED, block_at(weak).guarantee);
		while (first < 64)
			close(first++);
		/* Whether the weak block is still live or not. */
		pinbuf_free(i % 2 ? NULL : weak);
		later = pinbuf_malloc(sizes[i / 2]);
		EXPECT_EQ(PINBUF_PINNED, block_at(later).guarantee);
		pinbuf_free(i % 2 ? weak : NULL);
		pinbuf_free(later);
		pinbuf_trim();
	}
}

/* As with malloc(): a thread that ended halfway would leave its claims behind. */
static void *allocate_with_a_cancel_pending(void *done)
{
	char *page = map_pages(1);

	pthread_cancel(pthread_self());
	pinbuf_unref(new_region(1, PINBUF_MEMORY_SHARED));
	pinbuf_unref(new_region(1, PINBUF_MEMORY_PRIVATE));
	*(bool *)done = !pinbuf_pin(page, 1) && !pinbuf_unpin(page, 1);
	return NULL;
}

TEST(getting_memory_is_no_cancellation_point)
{
	bool done = false;

	join_thread(start_thread(allocate_with_a_cancel_pending, &done));
	EXPECT_TRUE(done);
}

TEST_HARNESS_MAIN
