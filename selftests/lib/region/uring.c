// SPDX-License-Identifier: GPL-2.0
/* What is particular to the uring back end. The rest of the library's tests run on it too. */
#include <sys/epoll.h>

#include "system.h"

#define SYSCTL "/proc/sys/kernel/io_uring_disabled"

/* As test_become_user(), but as a user whose locked total no other test shares. */
static void become_lone_user(size_t memlock)
{
	const struct rlimit limit = { memlock, memlock };

	CHECK(!setrlimit(RLIMIT_MEMLOCK, &limit) && !setuid(ALICE + (uid_t)getpid() % 4000));
	CHECK(!prctl(PR_SET_DUMPABLE, 1) && !pinbuf_set_require(PINBUF_LOCKED));
}

/* Some kernels count this only for a process without CAP_IPC_LOCK. */
static size_t pinned_bytes(void)
{
	return KiB(number_after(read_text("/proc/self/status"), "VmPin:"));
}

FIXTURE(uring){};

FIXTURE_SETUP(uring)
{
	NEED(test_uses_uring(), "needs the uring back end");
}

FIXTURE_TEARDOWN(uring)
{
}

TEST_F(uring, the_kernel_pins_a_region_until_it_is_freed)
{
	size_t size = MiB(2) + PAGE;

	NEED_ROOT();
	become_lone_user(MiB(8));
	for (size_t i = 0; i < ARRAY_SIZE(memories); i++) {
		struct pinbuf *buf = new_region(size, memories[i]);

		EXPECT_EQ(PINBUF_PINNED, pinbuf_guarantee_of(buf));
		EXPECT_EQ(size, pinned_bytes());
		pinbuf_unref(buf);
		ASSERT_TRUE(EVENTUALLY(!pinned_bytes()));
	}
}

/* fork() copies a private page that is pinned, and shares any other. */
static bool is_exclusive(int pagemap, const char *page)
{
	uint64_t entry;

	CHECK(pread(pagemap, &entry, 8, (off_t)((uintptr_t)page / PAGE * 8)) == 8);
	return entry >> 56 & 1;
}

TEST_F(uring, a_region_may_be_larger_than_the_largest_fixed_buffer)
{
	int pagemap = open("/proc/self/pagemap", O_RDONLY);
	char *control = filled(map_pages(1), PAGE, 0), *data;
	size_t size = GiB(1) + MiB(2) + PAGE, shared = 0;
	pid_t child;

	NEED_NO_SANITIZER();
	NEED(!test_is_slow(), "needs a fast machine");
	NEED_LOCKED(size);
	data = pinbuf_data(new_region(size, PINBUF_MEMORY_PRIVATE));
	EXPECT_EQ(PINBUF_PINNED, block_at(data + size - 1).guarantee);
	child = fork();
	if (!child)
		_exit(pause());
	for (size_t at = 0; at < size; at += MiB(1))
		shared += !is_exclusive(pagemap, data + at);
	EXPECT_EQ(0, shared);
	EXPECT_FALSE(is_exclusive(pagemap, control));
	kill(child, SIGKILL);
	test_wait(child);
}

TEST_F(uring, a_child_does_not_keep_the_pin)
{
	struct pinbuf *buf;
	pid_t child;

	NEED_ROOT();
	become_lone_user(MiB(8));
	buf = new_region(PAGE, PINBUF_MEMORY_SHARED);
	child = fork();
	if (!child)
		_exit(pause());
	EXPECT_EQ(PAGE, pinned_bytes());
	pinbuf_unref(buf);
	EXPECT_TRUE(EVENTUALLY(!pinned_bytes()));
	kill(child, SIGKILL);
	test_wait(child);
}

TEST_F(uring, freeing_interrupts_no_system_call)
{
	struct epoll_event event;

	pinbuf_unref(new_region(PAGE, PINBUF_MEMORY_PRIVATE));
	EXPECT_EQ(0, epoll_wait(epoll_create1(0), &event, 1, 300));
}

TEST_F(uring, what_was_just_freed_can_be_had_again_at_the_limit)
{
	NEED_ROOT();
	become_lone_user(MiB(1));
	for (int i = 0; i < 5; i++) {
		struct pinbuf *buf = new_region(KiB(768), memories[i % 2]);

		ASSERT_EQ(PINBUF_PINNED, pinbuf_guarantee_of(buf));
		pinbuf_unref(buf);
	}
}

TEST_F(uring, the_users_total_is_named_and_what_is_past_it_is_never_called_pinned)
{
	pid_t child;

	NEED_ROOT();
	become_lone_user(MiB(1));
	ASSERT_NE(NULL, new_region(KiB(768), PINBUF_MEMORY_PRIVATE));
	child = fork();
	if (!child) {
		char *pages = map_pages(KiB(512) / PAGE);

		CHECK(error_of(new_region(KiB(512), PINBUF_MEMORY_SHARED)) == ENOMEM);
		CHECK(error_says("user's locked total") && error_says("RLIMIT_MEMLOCK of 1048576"));
		CHECK(pinbuf_pin(pages, KiB(512)) == -ENOMEM && !kernel_bytes());
		pinbuf_set_require(PINBUF_PAGEABLE);
		CHECK(pinbuf_guarantee_of(new_region(KiB(512), PINBUF_MEMORY_SHARED)) ==
		      PINBUF_LOCKED);
		_exit(0);
	}
	EXPECT_EQ(0, test_wait(child));
}

TEST_F(uring, the_sysctl_is_named)
{
	NEED_SYSTEM();
	NEED(!access(SYSCTL, F_OK), "needs kernel.io_uring_disabled");
	ASSERT_EQ(0, write_number(SYSCTL, 2));
	EXPECT_EQ(ENODEV, error_of(pinbuf_malloc(1)));
	EXPECT_TRUE(error_says("kernel.io_uring_disabled"));
	ASSERT_EQ(0, write_number(SYSCTL, 0));
	EXPECT_EQ(PINBUF_PINNED, block_at(pinbuf_malloc(1)).guarantee);
}

TEST_F(uring, it_is_chosen_unasked_only_where_pinned_memory_is_required)
{
	ASSERT_EQ(0, test_become_user(MiB(8)));
	NEED(!test_has_device(), "needs a user without /dev/pinbuf");
	pinbuf_set_backend(PINBUF_BACKEND_AUTO);
	EXPECT_EQ(PINBUF_BACKEND_FALLBACK, region_at(pinbuf_data(new_region(1, 0))).backend);
	pinbuf_set_require(PINBUF_PINNED);
	EXPECT_EQ(PINBUF_BACKEND_URING, region_at(pinbuf_data(new_region(1, 0))).backend);
}

TEST_F(uring, what_only_the_module_can_do_is_refused_for_that_reason)
{
	struct pinbuf *buf = new_region(PAGE, PINBUF_MEMORY_SHARED);
	char *own = map_pages(1);
	size_t count;

	EXPECT_EQ(EOPNOTSUPP,
		  error_of(pinbuf_new_region(1, OPTS(pinbuf_region_opts,
						     .flags = PINBUF_REGION_BELOW_4G))));
	EXPECT_TRUE(error_says("only the module"));
	EXPECT_EQ(-EOPNOTSUPP, pinbuf_dmabuf_export_range(pinbuf_data(buf), PAGE));
	EXPECT_TRUE(error_says("only the module"));
	ASSERT_EQ(0, pinbuf_pin(own, 1));
	EXPECT_EQ(-EFAULT, pinbuf_extents(own, 1, NULL, 0, &count));
	EXPECT_TRUE(error_says("only the module"));
}

TEST_F(uring, a_read_only_mapping_is_refused_and_left_unlocked)
{
	char *page = map_pages(1);

	ASSERT_EQ(0, mprotect(page, PAGE, PROT_READ));
	EXPECT_EQ(-EFAULT, pinbuf_pin(page, PAGE));
	EXPECT_TRUE(error_says("writable"));
	EXPECT_EQ(0, kernel_bytes());
}

TEST_HARNESS_MAIN
