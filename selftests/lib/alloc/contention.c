// SPDX-License-Identifier: GPL-2.0
/* What 64 threads share, by counts. */
/* selftest: where=host */
#include "base/lock.h"
#include "common/library.h"

#define THREADS 64
#define STEPS 20000

/* From the linker: all the variables of this program, the library and its default heaps included. */
extern char __data_start[], _end[];

struct crowd {
	pthread_barrier_t barrier;
	size_t low, high, live;
	_Atomic(uint64_t) seed, waits;
};

static void gather(struct crowd *crowd, pthread_t *threads, void *(*body)(void *crowd))
{
	pthread_barrier_init(&crowd->barrier, NULL, THREADS + 1);
	for (int i = 0; i < THREADS; i++)
		threads[i] = start_thread(body, crowd);
}

static void use_quick_paths(void)
{
	for (int i = 0; i < 100; i++) {
		void *blocks[] = { pinbuf_malloc(100), pinbuf_aligned_alloc(64, 3000),
				   pinbuf_malloc(20000), pinbuf_scratch_alloc(0, 5000) };

		for (size_t j = 0; j < ARRAY_SIZE(blocks); j++)
			CHECK(blocks[j] && !pinbuf_free(blocks[j]));
	}
}

/* Twice to warm up, since a thread that finds the heap full empties its cache. */
static void *use_quick_paths_in_turns(void *context)
{
	struct crowd *crowd = context;

	for (int turn = 0; turn < 3; turn++) {
		use_quick_paths();
		pthread_barrier_wait(&crowd->barrier);
		pthread_barrier_wait(&crowd->barrier);
	}
	return NULL;
}

TEST(the_quick_paths_write_to_no_variable_and_so_take_no_lock)
{
	char *start = (char *)pb_align_down((uintptr_t)__data_start, PAGE);
	pthread_t threads[THREADS];
	struct crowd crowd = { 0 };

	ASSERT_EQ(0, pinbuf_heap_reserve(pinbuf_default_heap(PINBUF_MEMORY_PRIVATE), MiB(32)));
	gather(&crowd, threads, use_quick_paths_in_turns);
	for (int turn = 0; turn < 3; turn++) {
		pthread_barrier_wait(&crowd.barrier);
		CHECK(!mprotect(start, (size_t)(_end - start),
				turn == 1 ? PROT_READ : PROT_READ | PROT_WRITE));
		pthread_barrier_wait(&crowd.barrier);
	}
	for (int i = 0; i < THREADS; i++)
		join_thread(threads[i]);
}

static void *churn(void *context)
{
	struct crowd *crowd = context;
	void **blocks = calloc(crowd->live, sizeof(void *));
	uint64_t random = crowd->seed++;

	for (int turn = 0; turn < 2; turn++) {
		pthread_barrier_wait(&crowd->barrier);
		pb_lock_waits = 0;
		for (int i = 0; i < STEPS; i++) {
			void **block = &blocks[test_random_below(&random, crowd->live)];

			CHECK(!pinbuf_free(*block));
			*block = pinbuf_malloc(test_random_size(&random, crowd->low, crowd->high));
		}
	}
	crowd->waits += pb_lock_waits;
	for (size_t i = 0; i < crowd->live; i++)
		pinbuf_free(blocks[i]);
	free((void *)blocks);
	return NULL;
}

TEST(churning_threads_find_a_lock_taken_less_than_once_in_100_pairs_of_calls)
{
	struct crowd crowds[] = {
		{ .low = 64, .high = KiB(4), .live = 1024 },
		{ .low = KiB(4), .high = KiB(256), .live = 64 },
		{ .low = MiB(1), .high = MiB(2), .live = 4 },
	};

	for (struct crowd *crowd = crowds; crowd < crowds + ARRAY_SIZE(crowds); crowd++) {
		pthread_t threads[THREADS];

		gather(crowd, threads, churn);
		for (int turn = 0; turn < 2; turn++)
			pthread_barrier_wait(&crowd->barrier);
		for (int i = 0; i < THREADS; i++)
			join_thread(threads[i]);
		printf("# %zu to %zu bytes: %ju contended acquisitions in %d pairs of calls\n",
		       crowd->low, crowd->high, (uintmax_t)crowd->waits, THREADS * STEPS);
		EXPECT_LT(pb_load(&crowd->waits), THREADS * STEPS / 100);
	}
}

TEST_HARNESS_MAIN
