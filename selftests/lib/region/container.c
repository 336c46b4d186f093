// SPDX-License-Identifier: GPL-2.0
/* In a container as Docker starts it: no root, no device, little to lock, and a seccomp filter. */
#include <linux/mempolicy.h>

#include "system.h"

/* The calls on memory and I/O that Docker's default profile does not allow. */
static const long refused_calls[] = {
	SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register,
	SYS_mbind,	    SYS_get_mempolicy,	SYS_set_mempolicy,
	SYS_move_pages,	    SYS_migrate_pages,	SYS_userfaultfd,
	SYS_unshare,	    SYS_kcmp,		SYS_perf_event_open,
};

FIXTURE(container){};

FIXTURE_SETUP(container)
{
	unsetenv("PINBUF_BACKEND");
	setenv("container", "docker", 1);
	ASSERT_EQ(0, test_become_user(MiB(8)));
	NEED(!test_has_device(), "needs a user without /dev/pinbuf");
	for (size_t i = 0; i < ARRAY_SIZE(refused_calls); i++)
		refuse_call(refused_calls[i], ANY_ARGUMENT, EPERM);
	refuse_call(SYS_clone3, ANY_ARGUMENT, ENOSYS);
}

FIXTURE_TEARDOWN(container)
{
}

TEST_F(container, allocating_and_loading_give_locked_memory)
{
	struct pinbuf *buf = pinbuf_load(test_file(MiB(3), 0), 0, MiB(3), NULL);

	ASSERT_NE(NULL, buf);
	EXPECT_TRUE(is_intact(pinbuf_data(buf), MiB(3), 0));
	EXPECT_EQ(PINBUF_LOCKED, pinbuf_guarantee_of(buf));
	EXPECT_EQ(PINBUF_LOCKED, block_at(pinbuf_malloc(100)).guarantee);
}

TEST_F(container, a_node_may_be_preferred_but_not_promised)
{
	struct pinbuf_region_opts *opts =
		OPTS(pinbuf_region_opts, .flags = PINBUF_REGION_NODE_PREFERRED);

	EXPECT_NE(NULL, pinbuf_new_region(1, opts));
	opts->flags = PINBUF_REGION_NODE_STRICT;
	EXPECT_EQ(EOPNOTSUPP, error_of(pinbuf_new_region(1, opts)));
}

TEST_F(container, the_lock_limit_has_the_containers_remedy)
{
	EXPECT_EQ(ENOMEM, error_of(pinbuf_malloc(MiB(9))));
	EXPECT_TRUE(error_says("--ulimit memlock=-1") && error_says("IPC_LOCK"));
}

TEST_F(container, the_room_is_what_is_left_of_the_lock_limit_or_of_our_own)
{
	ASSERT_NE(NULL, new_region(MiB(3), PINBUF_MEMORY_PRIVATE));
	EXPECT_EQ(MiB(5), room_left().bytes);
	EXPECT_STREQ("RLIMIT_MEMLOCK", room_left().limited_by);
	pinbuf_set_require(PINBUF_PAGEABLE);
	EXPECT_GT(room_left().bytes, MiB(16));
	pinbuf_set_limit(MiB(4) + 1);
	EXPECT_EQ(MiB(1), room_left().bytes);
	EXPECT_STREQ("PINBUF_LIMIT", room_left().limited_by);
}

TEST_F(container, pinned_memory_needs_the_device_or_another_filter)
{
	int code = access("/dev/pinbuf", F_OK) ? ENODEV : EACCES;

	pinbuf_set_require(PINBUF_PINNED);
	EXPECT_EQ(code, error_of(pinbuf_malloc(1)));
	EXPECT_TRUE(error_says("--device /dev/pinbuf") && error_says("--security-opt seccomp="));
	EXPECT_EQ(-code, pinbuf_pin(map_pages(1), 1));

	pinbuf_set_backend(PINBUF_BACKEND_DEVICE);
	EXPECT_EQ(code, error_of(pinbuf_malloc(1)));
	EXPECT_TRUE(error_says("--device /dev/pinbuf"));

	pinbuf_set_backend(PINBUF_BACKEND_URING);
	pinbuf_set_require(PINBUF_PAGEABLE);
	EXPECT_EQ(ENODEV, error_of(pinbuf_malloc(1)));
	EXPECT_TRUE(error_says("a seccomp filter forbids"));
	EXPECT_EQ(0, held_bytes());
}

/* As under systemd's SystemCallFilter=~@resources. A policy is inherited, as from NUMAPolicy=. */
TEST(a_filter_that_kills_for_placing_threads_or_pages_is_not_set_off)
{
	static const long calls[] = { SYS_sched_setaffinity, SYS_set_mempolicy, SYS_mbind };

	for (int mode = MPOL_DEFAULT; mode <= MPOL_BIND; mode += MPOL_BIND) {
		pid_t child = fork();

		if (child) {
			EXPECT_EQ(0, test_wait(child));
			continue;
		}
		syscall(SYS_set_mempolicy, mode, &(long){ !!mode }, 8L);
		for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
			refuse_call(calls[i], ANY_ARGUMENT, KILLED);
		CHECK(!pinbuf_set_require(PINBUF_PAGEABLE) && !pinbuf_set_threads(1));
		CHECK(!pinbuf_fence_wait(pinbuf_heap_reserve_async(pinbuf_heap_create(NULL),
								   MiB(16)),
					 PINBUF_FOREVER));
		_exit(!pinbuf_new(MiB(32), NULL));
	}
}

TEST_HARNESS_MAIN
