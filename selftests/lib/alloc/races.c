// SPDX-License-Identifier: GPL-2.0
/*
 * Races that last a few instructions. A page of metadata is protected, so that a thread faults at
 * the very access, and its signal handler keeps it there while the test does the other half.
 * Where a race spans a heap's growth, a hook keeps the thread.
 */
#include <semaphore.h>
#include <signal.h>

#include "alloc/front/front.h"
#include "alloc/heap/cache.h"
#include "common/library.h"

enum kind {
	SLOT,
	TRACT,
	POOLED,
	KINDS,
};

static sem_t stopped, released;
static char *trap;
/* A thread that the library rightly waits for must go on by itself. */
static int patience_ms;
static bool frees_slowly;

static void await_release(void)
{
	sem_post(&stopped);
	for (int ms = 0; sem_trywait(&released) && ms < patience_ms; ms++)
		usleep(1000);
}

static void stop_here(int number)
{
	CHECK(!mprotect(trap, PAGE, PROT_READ | PROT_WRITE));
	await_release();
}

/* Returns once the new thread is being kept. */
static pthread_t begin(void *(*body)(void *argument), void *argument, int patience)
{
	pthread_t thread;

	patience_ms = patience;
	sem_init(&stopped, 0, 0);
	sem_init(&released, 0, 0);
	sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = stop_here }, NULL);
	thread = start_thread(body, argument);
	sem_wait(&stopped);
	signal(SIGSEGV, SIG_DFL);
	return thread;
}

static void *finish(pthread_t thread)
{
	void *result;

	sem_post(&released);
	result = join_thread(thread);
	pb_pause_threads();
	CHECK(!pb_broken_invariant());
	pb_resume_threads();
	return result;
}

static void *free_and_tell(void *ptr)
{
	struct pinbuf_heap *heap = pinbuf_default_heap(PINBUF_MEMORY_PRIVATE);
	struct pb_thread *self;

	/* With state of its own, the thread takes the quick path. */
	if (!frees_slowly) {
		self = pb_enter();
		pb_cache_get(self, heap);
		pb_leave(self);
	}
	return (void *)(intptr_t)pinbuf_free(ptr);
}

/* Starts a free of @ptr, and stops it at its first access to the state that @protection forbids. */
static pthread_t begin_free(void *ptr, int protection, int patience)
{
	struct pb_found found;

	CHECK(pb_find_block(ptr, &found));
	trap = (char *)pb_align_down((uintptr_t)found.state, PAGE);
	CHECK(!mprotect(trap, PAGE, protection));
	return begin(free_and_tell, ptr, patience);
}

static int finish_free(pthread_t thread)
{
	return (int)(intptr_t)finish(thread);
}

static void *new_block(enum kind kind)
{
	if (kind != POOLED)
		return pinbuf_malloc(kind == SLOT ? 100 : 10000);
	pinbuf_free(pinbuf_scratch_alloc(0, 100));
	return pinbuf_scratch_alloc(0, 100);
}

TEST(a_free_that_is_overtaken_at_its_atomic_step_fails)
{
	NEED_NO_SANITIZER();
	for (enum kind kind = 0; kind < KINDS; kind++) {
		void *block = new_block(kind);
		pthread_t late = begin_free(block, PROT_READ, 60000);

		EXPECT_EQ(0, pinbuf_free(block));
		EXPECT_EQ(-EINVAL, finish_free(late));
	}
}

TEST(a_trim_does_not_unmap_the_metadata_under_a_wrong_free)
{
	NEED_NO_SANITIZER();
	for (int round = 0; round < 2 * KINDS; round++) {
		void *block = new_block(round % KINDS);
		pthread_t late;
		int result;

		frees_slowly = round >= KINDS;
		late = begin_free(block, PROT_READ, 200);
		result = pinbuf_free(block);
		pinbuf_trim();
		/* Metadata that no reader holds is gone within a few more of these. */
		for (int i = 0; i < 3; i++)
			pinbuf_unref(pinbuf_new_region(1, NULL));
		EXPECT_EQ(-EINVAL, result + finish_free(late));
	}
}

TEST(nor_does_the_release_of_an_idle_region)
{
	pthread_t late;
	void *block;
	int result;

	NEED_NO_SANITIZER();
	pinbuf_set_idle_limit(0);
	block = pinbuf_malloc(MiB(2));
	late = begin_free(block, PROT_READ, 200);
	result = pinbuf_free(block);
	for (int i = 0; i < 3; i++)
		pinbuf_unref(pinbuf_new_region(1, NULL));
	EXPECT_EQ(-EINVAL, result + finish_free(late));
}

TEST(nor_does_the_growth_of_a_pool)
{
	pthread_t late;
	void *block;
	int result;

	NEED_NO_SANITIZER();
	block = new_block(POOLED);
	late = begin_free(block, PROT_READ, 200);
	result = pinbuf_free(block);
	/* The late free may get one of these, if it has the same address. Its own then fails. */
	for (int i = 0; i < 2; i++)
		result += pinbuf_free(pinbuf_scratch_alloc(0, KiB(100)));
	for (int i = 0; i < 3; i++)
		pinbuf_unref(pinbuf_new_region(1, NULL));
	EXPECT_EQ(-EINVAL, result + finish_free(late));
}

static void *grow_pool(void *unused)
{
	for (int i = 0; i < 2; i++)
		pinbuf_free(pinbuf_scratch_alloc_keyed(&trap, 0, KiB(100)));
	return NULL;
}

TEST(a_pool_that_is_being_let_go_is_no_block_to_free)
{
	struct pb_thread *self;
	pthread_t grower;
	void *first;

	pinbuf_free(pinbuf_scratch_alloc_keyed(&trap, 0, 100));
	first = pinbuf_scratch_alloc_keyed(&trap, 0, 100);
	ASSERT_EQ(0, pinbuf_free(first));
	ASSERT_EQ(PB_USE_POOL, pb_entry_use(pb_entry_at(first)));

	/* The grower closes the old pool, and must then wait for this section. */
	self = pb_enter();
	grower = start_thread(grow_pool, NULL);
	for (int ms = 0; !self->paused; ms++)
		CHECK(ms < 60000 && !usleep(1000));
	EXPECT_NE(PB_USE_POOL, pb_entry_use(pb_entry_at(first)));
	EXPECT_EQ(0, pinbuf_usable_size(first));
	pb_leave(self);
	join_thread(grower);
}

/* It may free the block that has its record by now, as it may one that has its address. */
TEST(a_wrong_free_whose_record_has_moved_leaves_the_heap_whole)
{
	char *first, *second, *heir;
	pthread_t late;

	NEED_NO_SANITIZER();
	ASSERT_EQ(0, pinbuf_heap_reserve(pinbuf_default_heap(PINBUF_MEMORY_PRIVATE), MiB(6)));
	first = pinbuf_malloc(MiB(2));
	second = pinbuf_malloc(MiB(2));
	late = begin_free(second, PROT_NONE, 60000);
	ASSERT_EQ(0, pinbuf_free(second) | pinbuf_free(first));
	ASSERT_EQ(first, pinbuf_malloc(KiB(8)));
	heir = pinbuf_malloc(KiB(8));

	ASSERT_EQ(0, finish_free(late));
	EXPECT_EQ(-ENOENT, pinbuf_lookup(heir, NULL));
	EXPECT_EQ(0, pinbuf_free(first));
	EXPECT_EQ(MiB(6), pinbuf_heap_trim(pinbuf_default_heap(PINBUF_MEMORY_PRIVATE)));
}

TEST(so_does_one_whose_slab_has_moved)
{
	char *block, *large, *heir;
	struct pb_thread *self;
	pthread_t late;

	NEED_NO_SANITIZER();
	block = pinbuf_malloc(100);
	late = begin_free(block, PROT_NONE, 60000);
	ASSERT_EQ(0, pinbuf_free(block));
	self = pb_enter();
	pb_cache_flush(self->caches[PB_PRIVATE_HEAP]);
	pb_leave(self);
	large = pinbuf_malloc(KiB(64));
	ASSERT_EQ(block, large);
	heir = pinbuf_malloc(1000);

	ASSERT_EQ(0, finish_free(late));
	EXPECT_EQ(-ENOENT, pinbuf_lookup(heir, NULL));
	EXPECT_EQ(0, pinbuf_free(large));
	pinbuf_trim();
	EXPECT_EQ(0, held_bytes());
}

static int attach(void *context, const struct pinbuf_region_info *region, uint64_t *cookie)
{
	return 0;
}

/* It counts down, and keeps the thread that reaches 0. */
static int attach_and_stop(void *left, const struct pinbuf_region_info *region, uint64_t *cookie)
{
	if (!--*(int *)left)
		await_release();
	return 0;
}

static struct pinbuf_heap *stop_at_region(int number)
{
	struct pinbuf_heap *heap = pinbuf_default_heap(PINBUF_MEMORY_PRIVATE);
	static int left;

	left = number;
	CHECK(pinbuf_hook_add(heap,
			      OPTS(pinbuf_hook_ops, .attach = attach_and_stop, .context = &left)));
	return heap;
}

static void *allocate(void *size)
{
	return pinbuf_malloc((size_t)size);
}

TEST(a_region_counts_against_the_limit_while_it_is_being_made)
{
	pthread_t grower;

	pinbuf_set_limit(MiB(3));
	stop_at_region(1);
	grower = begin(allocate, (void *)MiB(2), 60000);
	EXPECT_EQ(ENOMEM, error_of(pinbuf_malloc(MiB(2))));
	EXPECT_NE(NULL, finish(grower));
}

TEST(a_region_whose_pinning_hook_goes_meanwhile_is_not_left_pageable)
{
	struct pinbuf_heap *heap = stop_at_region(1);
	struct pinbuf_hook *hook = pinbuf_hook_add(heap, OPTS(pinbuf_hook_ops, .attach = attach,
							      .flags = PINBUF_HOOK_PINS));
	pthread_t grower = begin(allocate, (void *)100, 60000);

	ASSERT_EQ(0, pinbuf_hook_remove(hook));
	EXPECT_EQ(test_guarantee(), block_at(finish(grower)).guarantee);
}

static void *outgrow_pool(void *unused)
{
	for (int i = 0; i < 2; i++)
		CHECK(!pinbuf_free(pinbuf_scratch_alloc(0, MiB(2))));
	return NULL;
}

TEST(a_pool_that_is_released_while_it_grows_is_not_lost)
{
	pthread_t grower;

	/* The first region is for the block that teaches the pool its size. */
	stop_at_region(2);
	grower = begin(outgrow_pool, NULL, 60000);
	pinbuf_scratch_release();
	finish(grower);
	pinbuf_trim();
	EXPECT_EQ(0, held_bytes());
}

static int attach_and_trap(void *context, const struct pinbuf_region_info *region, uint64_t *cookie)
{
	return mprotect(trap, PAGE, PROT_NONE);
}

static void *take_block(void *request)
{
	return pb_block_take(request, PB_MAY_GROW);
}

TEST(a_region_that_is_retired_as_it_arrives_serves_no_later_block)
{
	struct pinbuf_heap *heap = pinbuf_heap_create(NULL);
	struct pinbuf_hook *hook;
	pthread_t grower;
	void *first;

	NEED_NO_SANITIZER();
	/* The heap next reads the request when it has the region, and is about to cut the block. */
	trap = map_pages(1);
	*(struct pb_block_request *)trap = (struct pb_block_request){ heap, 64, .size = 100 };
	hook = pinbuf_hook_add(heap, OPTS(pinbuf_hook_ops, .attach = attach_and_trap));
	grower = begin(take_block, trap, 60000);
	pb_pause_threads();
	EXPECT_TRUE(pb_heap_retire(heap, PB_RETIRE_ALL));
	pb_resume_threads();
	first = finish(grower);

	pinbuf_hook_remove(hook);
	EXPECT_NE(region_at(first).base, region_at(pinbuf_heap_alloc(heap, 0, 100)).base);
}

static void *remove_hook(void *hook)
{
	return (void *)(intptr_t)pinbuf_hook_remove(hook);
}

TEST(the_allocator_goes_on_while_a_region_that_lost_its_pin_is_being_locked)
{
	struct pinbuf_heap *heap = pinbuf_heap_create(NULL);
	struct pinbuf_hook *hook = pinbuf_hook_add(heap, OPTS(pinbuf_hook_ops, .attach = attach,
							      .flags = PINBUF_HOOK_PINS));
	void *block = pinbuf_heap_alloc(heap, 0, 100);
	pthread_t remover;

	/* It stands for a long mlock(). */
	pb_backing_lock();
	remover = start_thread(remove_hook, hook);
	while (!pinbuf_hook_cookie(hook, block, NULL, NULL))
		usleep(1000);
	EXPECT_EQ(1, stats_of(heap).live_blocks);
	pb_backing_unlock();
	EXPECT_EQ(NULL, join_thread(remover));
}

TEST_HARNESS_MAIN
