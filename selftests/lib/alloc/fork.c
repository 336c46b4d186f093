// SPDX-License-Identifier: GPL-2.0
/* What a fork does to blocks, buffers and regions. */
#include <sys/prctl.h>
#include <sys/resource.h>

#include "common/library.h"

#define SIZE 1000

/* The two processes take turns through these. */
static int to_child[2], to_parent[2];

static pid_t fork_in_turns(void)
{
	pid_t child;

	CHECK(!pipe(to_child) && !pipe(to_parent));
	child = fork();
	close(child ? to_parent[1] : to_child[1]);
	return child;
}

static void pass_turn(const int *to)
{
	CHECK(write(to[1], "", 1) == 1);
}

static void await_turn(const int *from)
{
	char byte;

	CHECK(read(from[0], &byte, 1) == 1);
}

/* Writes over all that the default heaps are willing to hand out soon. */
static void scribble(size_t size)
{
	for (int i = 0; i < 40; i++) {
		filled(pinbuf_data(pinbuf_new(size, NULL)), size, 999);
		filled(pinbuf_malloc(size), size, 999);
	}
}

TEST(a_child_has_a_pageable_copy_of_a_block_and_makes_good_new_ones)
{
	char *block = filled(pinbuf_malloc(SIZE), SIZE, 0), *scratch;
	enum pinbuf_guarantee guarantee = test_guarantee();
	uint64_t before;
	pid_t child;

	pinbuf_free(pinbuf_scratch_alloc(0, SIZE));
	scratch = filled(pinbuf_scratch_alloc(0, SIZE), SIZE, 1);
	before = kernel_bytes();
	child = fork();
	if (!child) {
		CHECK(is_intact(block, SIZE, 0) && is_intact(scratch, SIZE, 1));
		CHECK(block_at(block).guarantee == PINBUF_PAGEABLE);
		CHECK(block_at(scratch).guarantee == PINBUF_PAGEABLE);
		test_fill(block, SIZE, 2);
		test_fill(scratch, SIZE, 2);
		CHECK(block_at(pinbuf_malloc(SIZE)).guarantee == guarantee);
		CHECK(block_at(pinbuf_scratch_alloc(0, 1)).guarantee == guarantee);
		block = pinbuf_realloc(block, SIZE + 1);
		CHECK(block_at(block).guarantee == guarantee && is_intact(block, SIZE, 2));
		CHECK(!pinbuf_free(scratch));
		pinbuf_trim();
		CHECK(!region_at(scratch).base);
		_exit(0);
	}
	EXPECT_EQ(0, test_wait(child));
	EXPECT_TRUE(is_intact(block, SIZE, 0) && is_intact(scratch, SIZE, 1));
	EXPECT_EQ(guarantee, block_at(block).guarantee);
	EXPECT_EQ(before, kernel_bytes());
	/* The parent goes on with its private regions. */
	EXPECT_EQ(region_at(block).base, region_at(pinbuf_malloc(SIZE)).base);
}

TEST(a_child_shares_a_buffers_bytes)
{
	struct pinbuf *buf = pinbuf_new(SIZE, NULL);
	pid_t child = fork();

	if (!child) {
		/* mlock() is not inherited, but the module's pages are pinned in themselves. */
		CHECK(pinbuf_guarantee_of(buf) ==
		      (test_uses_device() ? PINBUF_PINNED : PINBUF_PAGEABLE));
		filled(pinbuf_data(buf), SIZE, 5);
		_exit(0);
	}
	EXPECT_EQ(0, test_wait(child));
	EXPECT_TRUE(is_intact(pinbuf_data(buf), SIZE, 5));
}

static void check_neither_reuses_a_shared_block(size_t size)
{
	struct pinbuf *childs = pinbuf_new(size, NULL), *parents = pinbuf_new(size, NULL);
	pid_t child;

	filled(pinbuf_data(childs), size, 1);
	filled(pinbuf_data(parents), size, 2);
	pinbuf_unref(pinbuf_new(size, NULL));
	child = fork_in_turns();
	if (!child) {
		struct pinbuf *fresh = pinbuf_new(size, NULL);

		pinbuf_unref(parents);
		scribble(size);
		filled(pinbuf_data(fresh), size, 3);
		pass_turn(to_parent);
		await_turn(to_child);
		CHECK(is_intact(pinbuf_data(childs), size, 1) &&
		      is_intact(pinbuf_data(fresh), size, 3));
		_exit(0);
	}
	await_turn(to_parent);
	pinbuf_unref(childs);
	scribble(size);
	CHECK(is_intact(pinbuf_data(parents), size, 2));
	pinbuf_unref(parents);
	scribble(size);
	pass_turn(to_child);
	CHECK(!test_wait(child));
}

TEST(neither_process_reuses_a_small_shared_block)
{
	check_neither_reuses_a_shared_block(SIZE);
}

TEST(neither_process_reuses_a_large_shared_block)
{
	check_neither_reuses_a_shared_block(10000);
}

static void fork_and_wait(void)
{
	pid_t child = fork();

	if (!child)
		_exit(0);
	CHECK(!test_wait(child));
}

/* A child that lives until it is killed. */
static pid_t fork_idler(void)
{
	pid_t child = fork();

	if (!child)
		_exit(prctl(PR_SET_PDEATHSIG, SIGKILL) || pause());
	return child;
}

static void end_child(pid_t child)
{
	CHECK(!kill(child, SIGKILL) && test_wait(child) == 128 + SIGKILL);
}

static struct pinbuf_heap *full_reserve(size_t size)
{
	struct pinbuf_heap *heap = pinbuf_heap_create(
		OPTS(pinbuf_heap_opts, .memory = PINBUF_MEMORY_SHARED, .limit = size));

	CHECK(!pinbuf_heap_reserve(heap, size) && pinbuf_heap_alloc(heap, 0, 100));
	return heap;
}

TEST(a_reserve_serves_beside_a_child_and_comes_back_whole)
{
	size_t size = test_is_slow() ? MiB(16) : MiB(256), most = size / 256 * 200;
	struct pinbuf_heap *heap = full_reserve(size);
	pid_t child = fork_idler();
	char *block = pinbuf_heap_alloc(heap, 0, most);

	EXPECT_TRUE(block && !pinbuf_free(block));
	EXPECT_EQ(ENOMEM, error_of(pinbuf_heap_alloc(heap, 0, size - MiB(1))));
	EXPECT_TRUE(error_says("limit") && error_says("forked children"));
	end_child(child);
	EXPECT_NE(NULL, pinbuf_heap_alloc(heap, 0, size - MiB(1)));
}

TEST(what_is_set_aside_waits_for_a_grandchild_without_descriptors_until_its_exec)
{
	struct pinbuf_heap *heap = full_reserve(MiB(2));
	pid_t child = fork_in_turns();

	if (!child) {
		if (fork())
			_exit(0);
		for (int fd = STDERR_FILENO + 1; fd < 64; fd++)
			if (fd != to_child[0] && fd != to_parent[1])
				close(fd);
		pass_turn(to_parent);
		await_turn(to_child);
		dup2(to_parent[1], STDOUT_FILENO);
		dup2(to_child[0], STDIN_FILENO);
		_exit(execlp("sh", "sh", "-c", "echo; read line", NULL));
	}
	ASSERT_EQ(0, test_wait(child));
	await_turn(to_parent);
	EXPECT_EQ(ENOMEM, error_of(pinbuf_heap_alloc(heap, 0, 100)));
	pass_turn(to_child);
	await_turn(to_parent);
	EXPECT_NE(NULL, pinbuf_heap_alloc(heap, 0, 100));
}

TEST(a_child_is_taken_to_live_if_its_lifeline_cannot_be_had_or_is_lost)
{
	for (int lost = 0; lost < 2; lost++) {
		struct pinbuf_heap *heap = full_reserve(MiB(2));
		struct rlimit usual;
		pid_t child;

		getrlimit(RLIMIT_NOFILE, &usual);
		setrlimit(RLIMIT_NOFILE,
			  &(struct rlimit){ lost ? usual.rlim_cur : 0, usual.rlim_max });
		child = fork_idler();
		setrlimit(RLIMIT_NOFILE, &usual);
		for (int fd = STDERR_FILENO + 1; lost && fd < 64; fd++)
			dup2(STDIN_FILENO, fd);
		EXPECT_EQ(ENOMEM, error_of(pinbuf_heap_alloc(heap, 0, 100)));
		end_child(child);
	}
}

TEST(many_living_children_cost_little)
{
	pid_t children[20];

	for (size_t i = 0; i < ARRAY_SIZE(children); i++) {
		ASSERT_NE(NULL, pinbuf_new(100, NULL));
		children[i] = fork_idler();
	}
	EXPECT_LE(held_bytes(), MiB(4));
	for (size_t i = 0; i < ARRAY_SIZE(children); i++)
		end_child(children[i]);
}

TEST(a_small_survivor_of_each_fork_does_not_keep_a_region)
{
	for (int epoch = 0; epoch < 12; epoch++) {
		struct pinbuf *images = pinbuf_new(MiB(3), NULL);

		ASSERT_TRUE(images && pinbuf_new(512, NULL));
		fork_and_wait();
		pinbuf_unref(images);
	}
	EXPECT_EQ(MiB(4), stats_of(NULL).peak_held_bytes);
}

static pid_t born_meanwhile;

static int fork_meanwhile(void *unused, const struct pinbuf_region_info *region, uint64_t *cookie)
{
	born_meanwhile = born_meanwhile ?: fork_idler();
	return 0;
}

TEST(a_region_that_was_being_made_at_a_fork_gets_no_later_block)
{
	struct pinbuf *first;

	pinbuf_hook_add(pinbuf_default_heap(PINBUF_MEMORY_SHARED),
			OPTS(pinbuf_hook_ops, .attach = fork_meanwhile));
	first = pinbuf_new(100, NULL);
	EXPECT_NE(region_at(pinbuf_data(first)).base,
		  region_at(pinbuf_data(pinbuf_new(100, NULL))).base);
	end_child(born_meanwhile);
}

TEST(the_parent_goes_on_using_the_rest_of_a_shared_region)
{
	/* What is kept, and what is freed after its fork. */
	static const size_t sizes[][2] = { { 100, 0 }, { 10000, 0 }, { 0, 100 }, { 100, 4000 } };
	struct pinbuf_heap *heap = pinbuf_default_heap(PINBUF_MEMORY_SHARED);

	pinbuf_set_limit(MiB(8));
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		for (int round = test_is_slow() ? 8 : i ? 40 : 300; round; round--) {
			void *passing =
				sizes[i][1] ? pinbuf_heap_alloc(heap, 0, sizes[i][1]) : NULL;

			ASSERT_TRUE(passing || !sizes[i][1]);
			ASSERT_TRUE(!sizes[i][0] || pinbuf_new(sizes[i][0], NULL));
			fork_and_wait();
			pinbuf_free(passing);
		}
	}
	EXPECT_LE(stats_of(heap).peak_held_bytes, MiB(4));
}

TEST(what_is_not_inherited_is_absent_in_the_child_and_goes_on_in_the_parent)
{
	for (int memory = PINBUF_MEMORY_SHARED; memory <= PINBUF_MEMORY_PRIVATE; memory++) {
		struct pinbuf_heap *heap = pinbuf_heap_create(
			OPTS(pinbuf_heap_opts, .memory = memory, .flags = PINBUF_REGION_NO_INHERIT,
			     .limit = KiB(128)));
		struct pinbuf *own = pinbuf_new_region(1, OPTS(pinbuf_region_opts, .memory = memory,
							       .flags = PINBUF_REGION_NO_INHERIT));
		char *block = filled(pinbuf_heap_alloc(heap, 0, SIZE), SIZE, 0);
		pid_t child;

		child = fork_in_turns();
		if (!child) {
			CHECK(write(to_parent[1], block, 1) < 0 && errno == EFAULT);
			CHECK(!block_at(block).base && !block_at(pinbuf_data(own)).base);
			CHECK(error_of(pinbuf_realloc(block, 2 * SIZE)) == EINVAL);
			CHECK(pinbuf_heap_alloc(heap, 0, KiB(128)));
			CHECK(!pinbuf_free(block));
			pinbuf_unref(own);
			_exit(0);
		}
		EXPECT_EQ(0, test_wait(child));
		EXPECT_TRUE(is_intact(block, SIZE, 0));
		EXPECT_EQ(region_at(block).base, region_at(pinbuf_heap_alloc(heap, 0, SIZE)).base);
	}
}

static atomic_bool finished;

static void *use_everything(void *unused)
{
	uint64_t random = (uintptr_t)&random;
	char *page = map_pages(1);

	for (int i = 0; !finished; i++) {
		size_t size = test_random_size(&random, 1, KiB(32));
		char *block = i % 2 ? pinbuf_malloc(size) : pinbuf_scratch_alloc(0, size);
		struct pinbuf *buf = pinbuf_new(size, NULL);

		filled(block, size, i);
		filled(pinbuf_data(buf), size, i);
		if (!(i % 50)) {
			pinbuf_pin(page, 1);
			pinbuf_unref(pinbuf_new_region(1, NULL));
			pinbuf_unpin(page, 1);
			usleep(100);
		}
		CHECK(is_intact(block, size, i) && is_intact(pinbuf_data(buf), size, i));
		CHECK(!pinbuf_free(block));
		pinbuf_unref(buf);
	}
	return NULL;
}

static int free_inherited(const struct pinbuf_info *info, void *unused)
{
	pinbuf_free(info->base);
	return 0;
}

TEST(a_child_of_busy_threads_allocates_and_harms_none_of_their_blocks)
{
	pthread_t threads[2];

	/* Their own allocators may be locked in such a child. */
	NEED_NO_SANITIZER();
	for (int i = 0; i < 2; i++)
		threads[i] = start_thread(use_everything, NULL);
	for (int i = test_is_slow() ? 4 : 40; i; i--) {
		pid_t child = fork();

		if (!child) {
			alarm(60);
			pinbuf_walk(free_inherited, NULL);
			scribble(SIZE);
			CHECK(pinbuf_scratch_alloc(0, SIZE) && !pinbuf_pin(map_pages(1), 1));
			pinbuf_trim();
			_exit(0);
		}
		EXPECT_EQ(0, test_wait(child));
	}
	finished = true;
	for (int i = 0; i < 2; i++)
		join_thread(threads[i]);
	pinbuf_trim();
	EXPECT_EQ(0, held_bytes());
}

TEST_HARNESS_MAIN
