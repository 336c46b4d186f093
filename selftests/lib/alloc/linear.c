// SPDX-License-Identifier: GPL-2.0
/* Eight times the hooks, regions or keys take about eight times as long, and not 64 times. */
/* selftest: where=host */
#include <time.h>

#include "common/library.h"

#define MOST 20000
#define FACTOR 8
/* The larger count outgrows the CPU's caches. */
#define SLACK 2
#define TRIES 5

static void *things[MOST];

static double cpu_seconds(void (*work)(size_t count), size_t count)
{
	clock_t start = clock();

	work(count);
	pinbuf_trim();
	return (double)(clock() - start) / CLOCKS_PER_SEC;
}

/* A busy machine may spoil one try, but a wrong algorithm spoils all. */
static bool is_linear(void (*work)(size_t count), size_t count)
{
	pinbuf_set_backend(PINBUF_BACKEND_FALLBACK);
	pinbuf_set_require(PINBUF_PAGEABLE);
	for (int tries = 0; tries < TRIES; tries++) {
		double few = cpu_seconds(work, count / FACTOR), many = cpu_seconds(work, count);

		printf("# %.1f ms, and then %.1f ms\n", few * 1000, many * 1000);
		if (many <= few * FACTOR * SLACK)
			return true;
	}
	return false;
}

static int attach(void *context, const struct pinbuf_region_info *region, uint64_t *cookie)
{
	return 0;
}

/* Half of the regions come before the hooks, and half after. */
static void use_hooks(size_t count)
{
	struct pinbuf_heap *heap = pinbuf_heap_create(OPTS(pinbuf_heap_opts, .max_region = PAGE));

	for (int region = 0; region < 20; region++) {
		for (size_t i = 0; region == 10 && i < count; i++)
			things[i] = pinbuf_hook_add(heap, OPTS(pinbuf_hook_ops, .attach = attach));
		CHECK(pinbuf_heap_alloc(heap, 0, PAGE));
	}
	for (size_t i = 0; i < count; i++)
		CHECK(things[i] && !pinbuf_hook_remove(things[i]));
	pinbuf_heap_destroy(heap, NULL, NULL);
}

TEST(hooks_take_linear_time)
{
	EXPECT_TRUE(is_linear(use_hooks, 8000));
}

/* Each block leaves some of its region, which the next cannot use and must look past. */
static void use_regions(size_t count)
{
	struct pinbuf_heap *heap =
		pinbuf_heap_create(OPTS(pinbuf_heap_opts, .max_region = 2 * PAGE));

	for (size_t i = 0; i < count; i++)
		things[i] = pinbuf_heap_alloc(heap, 2 * PAGE, 1);
	for (size_t i = 0; i < count; i++)
		CHECK(things[i] && !pinbuf_free(things[i]));
	pinbuf_heap_destroy(heap, NULL, NULL);
}

TEST(regions_take_linear_time)
{
	EXPECT_TRUE(is_linear(use_regions, 16000));
}

/* The second block of each key makes its pool. */
static void use_keys(size_t count)
{
	for (size_t i = 0; i < count; i++) {
		pinbuf_free(pinbuf_scratch_alloc_keyed(&things[i], 0, 64));
		things[i] = pinbuf_scratch_alloc_keyed(&things[i], 0, 64);
	}
	for (size_t i = 0; i < count; i++)
		CHECK(things[i] && !pinbuf_free(things[i]));
}

TEST(scratch_keys_take_linear_time)
{
	EXPECT_TRUE(is_linear(use_keys, MOST));
}

TEST_HARNESS_MAIN
