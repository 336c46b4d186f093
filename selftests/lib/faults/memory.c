// SPDX-License-Identifier: GPL-2.0
/* Fault sweeps of heaps, scratch pools, regions, pins and buffers. */
/* selftest: where=host,asan,debug timeout=1500 */
#include "support/sweep.h"

static void allocation(void)
{
	char *block = filled(GET(pinbuf_malloc(100)), 100, 0);
	char *zeroed = GET(pinbuf_calloc(SIZE, 2));
	char *aligned = GET(pinbuf_aligned_alloc(KiB(64), 1));

	block = GET(pinbuf_realloc(block, MiB(2) + 1));
	CHECK(is_intact(block, 100, 0) && pinbuf_usable_size(block) > MiB(2));
	CHECK(is_zero(zeroed, 2 * SIZE) && is_aligned(aligned, KiB(64)));
	CHECK(!pinbuf_free(block) && !pinbuf_free(zeroed) && !pinbuf_free(aligned));
	pinbuf_trim();
}
SWEEP(allocation)

/* The first round of each pool only measures the demand. */
static void scratch(void)
{
	struct pinbuf_scratch_stats stats = { .struct_size = sizeof(stats) };

	for (int round = 0; round < 2; round++) {
		CHECK(!pinbuf_free(GET(pinbuf_scratch_alloc(0, SIZE))));
		CHECK(!pinbuf_free(GET(pinbuf_scratch_alloc_keyed(pattern, 0, SIZE))));
	}
	pinbuf_scratch_release();
	CHECK(!pinbuf_get_scratch_stats(&stats) && !stats.pending_blocks);
}
SWEEP(scratch)

static void room(void)
{
	struct pinbuf_room left = { .struct_size = sizeof(left) };

	TRY(pinbuf_get_room(&left));
	CHECK(left.bytes && left.bytes <= left.memory_bytes && *left.limited_by);
	pinbuf_unref(GET(pinbuf_new_region(left.bytes < SIZE ? left.bytes : SIZE, NULL)));
}
SWEEP(room)

static int attach(void *count, const struct pinbuf_region_info *region, uint64_t *cookie)
{
	++*(int *)count;
	*cookie = (uintptr_t)region->base;
	return 0;
}

static void detach(void *count, const struct pinbuf_region_info *region, uint64_t cookie)
{
	--*(int *)count;
}

static int reserve_in_background(struct pinbuf_heap *heap, size_t size)
{
	struct pinbuf_fence *fence = pinbuf_heap_reserve_async(heap, size);
	int err = fence ? pinbuf_fence_wait(fence, PINBUF_FOREVER) : -errno;

	pinbuf_fence_unref(fence);
	return err;
}

static void reserve(void)
{
	struct pinbuf_heap *heap =
		GET(pinbuf_heap_create(OPTS(pinbuf_heap_opts, .max_region = KiB(64))));

	TRY(reserve_in_background(heap, KiB(128)));
	TRY(pinbuf_heap_reserve(heap, KiB(64)));
	CHECK(stats_of(heap).held_bytes == KiB(192));
	free(GET(pinbuf_stats_json(heap)));
	CHECK(!pinbuf_heap_destroy(heap, NULL, NULL));
}
SWEEP(reserve)

static void hook(void)
{
	struct pinbuf_heap *heap =
		GET(pinbuf_heap_create(OPTS(pinbuf_heap_opts, .max_region = KiB(64))));
	char *older = GET(pinbuf_heap_alloc(heap, 0, KiB(64))), *newer;
	int attached = 0;
	struct pinbuf_hook *added =
		GET(pinbuf_hook_add(heap, OPTS(pinbuf_hook_ops, .attach = attach, .detach = detach,
					       .context = &attached, .flags = PINBUF_HOOK_PINS)));
	uint64_t cookie;

	newer = GET(pinbuf_heap_alloc(heap, 0, KiB(64)));
	CHECK(attached == 2 && !pinbuf_hook_cookie(added, newer, &cookie, NULL));
	CHECK(cookie == (uintptr_t)newer);
	TRY(pinbuf_hook_remove(added));
	CHECK(!attached && !pinbuf_free(older) && !pinbuf_free(newer));
	pinbuf_heap_trim(heap);
	CHECK(!pinbuf_heap_destroy(heap, NULL, NULL));
}
SWEEP(hook)

static void plugged_allocator(void)
{
	char *block;

	TRY(pinbuf_set_allocator(PINBUF_ROLE_DEFAULT,
				 OPTS(pinbuf_allocator, .malloc_fn = malloc, .free_fn = free)));
	block = filled(GET(pinbuf_malloc(100)), 100, 0);
	block = GET(pinbuf_realloc(block, SIZE));
	CHECK(is_intact(block, 100, 0) && !pinbuf_free(block));
}
SWEEP(plugged_allocator)

static int count_block(const struct pinbuf_info *info, void *count)
{
	++*(int *)count;
	return 0;
}

static int count_blocks(void)
{
	int count = 0;

	return pinbuf_walk(count_block, &count) ?: count;
}

/* Each of these may let idle or weaker regions go. */
static void settings(void)
{
	char *block = GET(pinbuf_malloc(100));

	CHECK(TRY(count_blocks()) == 1 && !pinbuf_free(block));
	TRY(pinbuf_set_require(PINBUF_PINNED));
	TRY(pinbuf_set_require(PINBUF_PAGEABLE));
	pinbuf_set_limit(MiB(1));
	pinbuf_set_idle_limit(0);
	pinbuf_set_scratch_limit(0);
	CHECK(!pinbuf_free(GET(pinbuf_malloc(100))));
}
SWEEP(settings)

static void use_region(size_t size, const struct pinbuf_region_opts *opts)
{
	struct pinbuf *buf = GET(pinbuf_new_region(size, opts));

	CHECK(is_zero(pinbuf_data(buf), SIZE));
	SPARE(getenv("PINBUF_REQUIRE") || pinbuf_guarantee_of(buf) == test_guarantee());
	pinbuf_unref(buf);
}

static void regions(void)
{
	use_region(SIZE, OPTS(pinbuf_region_opts, .flags = PINBUF_REGION_NO_INHERIT));
	use_region(SIZE, OPTS(pinbuf_region_opts, .memory = PINBUF_MEMORY_PRIVATE,
			      .flags = PINBUF_REGION_NODE_PREFERRED));
}
SWEEP(regions)

/* From this size on, the workers fault it in after a look at the free memory. */
static void large_region(void)
{
	use_region(MiB(16), OPTS(pinbuf_region_opts, .memory = PINBUF_MEMORY_PRIVATE));
}

TEST(large_region_survives_every_failure)
{
	NEED_LOCKED(MiB(16));
	sweep(_metadata, large_region);
}

static void pin(void)
{
	size_t huge;

	TRY(pinbuf_pin(pattern, SIZE));
	TRY(pinbuf_pin(pattern + 1, 1));
	TRY(pinbuf_huge_bytes(pattern, SIZE, &huge));
	CHECK(!pinbuf_unpin(pattern, SIZE) && !pinbuf_unpin(pattern + 1, 1));
}
SWEEP(pin)

static int accept_region(void *context, const struct pinbuf_region_info *region, uint64_t *cookie)
{
	return 0;
}

static void unpin_under_a_hook(void)
{
	struct pinbuf_hook *hook = GET(pinbuf_hook_add(
		pinbuf_default_heap(PINBUF_MEMORY_PRIVATE),
		OPTS(pinbuf_hook_ops, .attach = accept_region, .flags = PINBUF_HOOK_IN_PLACE)));
	void *block = GET(pinbuf_malloc(SIZE));

	TRY(pinbuf_pin(pattern, SIZE));
	CHECK(!pinbuf_hook_cookie(hook, pattern, NULL, NULL) && !pinbuf_unpin(pattern, SIZE));
	TRY(pinbuf_unpin_region(block));
	CHECK(!pinbuf_free(block) && !pinbuf_hook_remove(hook));
}
SWEEP(unpin_under_a_hook)

static void consume_slice(struct pinbuf *buf)
{
	struct pinbuf *part = GET(pinbuf_slice(buf, 10, 5000));
	struct pinbuf *owner = GET(pinbuf_owner(pinbuf_data(part)));

	CHECK(owner == buf);
	pinbuf_unref(owner);
	pinbuf_unref(buf);
	consume(part, 10, 5000);
}

static void buffers(void)
{
	struct pinbuf *buf = GET(pinbuf_new(SIZE, OPTS(pinbuf_opts, .flags = PINBUF_NEW_ZEROED)));

	CHECK(is_zero(pinbuf_data(buf), SIZE));
	pinbuf_unref(buf);
	consume_slice(GET(pinbuf_new_copy(pattern, SIZE, NULL)));
	consume_slice(GET(
		pinbuf_new_copy(pattern, SIZE, OPTS(pinbuf_opts, .flags = PINBUF_NEW_PAGEABLE))));
	consume_slice(GET(pinbuf_wrap(pattern, SIZE, NULL, NULL)));
}
SWEEP(buffers)

TEST_HARNESS_MAIN
