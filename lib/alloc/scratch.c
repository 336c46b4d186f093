// SPDX-License-Identifier: MIT
/* Scratch: which pool serves a thread or a key, and the heap where no pool can. */
#include <stdlib.h>

#include <pinbuf/scratch.h>

#include "alloc/demand.h"
#include "alloc/plugin.h"
#include "alloc/scratch.h"
#include "base/error.h"
#include "base/settings.h"
#include "base/sized.h"
#include "registry/note.h"

#define KEY_BITS 10

/* A thread's or a key's. It is used in sections, or under the allocator lock. */
struct pb_scratch {
	struct pb_pool *quick; /* the pool, unless its demand is being watched */
	struct pb_lock lock; /* guards the pool and the learner; a thread's quick path needs none */
	struct pb_pool *pool;
	struct pb_learner learner;

	/* Under the allocator lock. */
	size_t ceiling; /* lowered when the heap cannot give a pool */
	bool ended;

	struct pb_ref ref; /* its place in a thread or the table, and each outside block */
	atomic_size_t outside_bytes, outside_blocks;
	const void *key;
	_Atomic(struct pb_scratch *) next;
};

/* A block that the heap served in a pool's place. */
struct outside {
	struct pb_watcher watcher;
	struct pb_scratch *scratch;
	size_t bytes;
};

/* Changed under the allocator lock. The table publishes its entries to other threads' sections. */
static _Atomic(struct pb_scratch *) keyed[1 << KEY_BITS];
static struct pb_list orphans = PB_LIST_INIT(orphans);
static uint64_t pool_bytes, grows;

static _Atomic(uint64_t) outside_total, outside_pending;

static void free_scratch(struct pb_ref *ref)
{
	free(container_of(ref, struct pb_scratch, ref));
}

static struct pb_scratch *new_scratch(const void *key)
{
	struct pb_scratch *scratch = calloc(1, sizeof(*scratch));

	if (scratch) {
		pb_ref_init(&scratch->ref, free_scratch);
		scratch->key = key;
		scratch->ceiling = PB_MAX_BLOCK;
	}
	return scratch;
}

static struct pb_scratch *find_keyed(const void *key)
{
	struct pb_scratch *scratch = pb_acquire(&keyed[pb_hash((uintptr_t)key, KEY_BITS)]);

	while (scratch && scratch->key != key)
		scratch = pb_load(&scratch->next);
	return scratch;
}

/* These two return a reference, or NULL if there is no memory for the books. */
static struct pb_scratch *get_keyed(const void *key)
{
	_Atomic(struct pb_scratch *) *bucket = &keyed[pb_hash((uintptr_t)key, KEY_BITS)];
	struct pb_scratch *scratch;

	pb_alloc_lock();
	scratch = find_keyed(key);
	if (!scratch) {
		scratch = new_scratch(key);
		if (!scratch)
			goto unlock;
		pb_store(&scratch->next, pb_load(bucket));
		pb_publish(bucket, scratch);
	}
	pb_ref_get(&scratch->ref);
unlock:
	pb_alloc_unlock();
	return scratch;
}

static struct pb_scratch *get_own(void)
{
	struct pb_thread *self = pb_enter();
	struct pb_scratch *scratch;

	if (self && !self->scratch)
		self->scratch = new_scratch(NULL);
	scratch = self ? self->scratch : NULL;
	if (scratch)
		pb_ref_get(&scratch->ref);
	pb_leave(self);
	return scratch;
}

/* Needs the allocator lock. Starts afresh with @pool, which may be NULL. */
static void replace_pool(struct pb_scratch *scratch, struct pb_pool *pool)
{
	pb_lock(&scratch->lock);
	if (scratch->pool)
		pb_list_add(&scratch->pool->link, &orphans);
	scratch->pool = pool;
	scratch->quick = pool;
	scratch->learner = (struct pb_learner){ 0 };
	pb_unlock(&scratch->lock);
}

static void end_scratch(struct pb_scratch *scratch)
{
	replace_pool(scratch, NULL);
	scratch->ended = true;
	pb_ref_put(&scratch->ref);
}

void pb_scratch_end(struct pb_thread *thread)
{
	if (thread->scratch)
		end_scratch(thread->scratch);
	thread->scratch = NULL;
}

void pb_scratch_abandon_pools(void)
{
	struct pb_thread *thread;

	pb_list_for_each(thread, &pb_threads, link)
		pb_scratch_end(thread);
	for (size_t i = 0; i < ARRAY_SIZE(keyed); i++) {
		for (struct pb_scratch *at = pb_load(&keyed[i]); at; at = pb_load(&keyed[i])) {
			pb_store(&keyed[i], pb_load(&at->next));
			end_scratch(at);
		}
	}
}

void pb_pools_sweep(void)
{
	struct pb_list empty = PB_LIST_INIT(empty);
	struct pb_pool *pool;

	pb_alloc_lock();
	pb_list_for_each_safe(pool, &orphans, link) {
		if (pb_pool_last(pool) == pool->entries) {
			pb_list_del(&pool->link);
			pb_list_add(&pool->link, &empty);
			pool_bytes -= pb_pool_size(pool);
		}
	}
	pb_alloc_unlock();
	pb_list_for_each_safe(pool, &empty, link)
		pb_pool_destroy(pool);
}

void pinbuf_scratch_release(void)
{
	pb_pause_threads();
	pb_scratch_abandon_pools();
	pb_resume_threads();
	pb_pools_sweep();
}

/* Shapes the next pool, and lets the old one go first, to make room. False if that is as good. */
static bool plan_growth(struct pb_scratch *scratch, struct pb_demand peak, uint64_t limit,
			struct pb_pool_shape *shape)
{
	uint64_t others, room;
	bool better;

	pb_alloc_lock();
	others = pool_bytes - pb_pool_size(scratch->pool);
	room = limit > others ? limit - others : 0;
	better = !scratch->ended &&
		 pb_shape_pool(shape, peak, scratch->pool,
			       room < scratch->ceiling ? (size_t)room : scratch->ceiling);
	if (better)
		replace_pool(scratch, NULL);
	pb_alloc_unlock();
	pb_pools_sweep();
	return better;
}

static void grow(struct pb_scratch *scratch, struct pb_demand peak)
{
	struct pinbuf_settings settings;
	struct pb_pool_shape shape;
	struct pb_pool *pool;

	if (pb_settings(&settings) || !plan_growth(scratch, peak, settings.scratch_limit, &shape))
		return;
	pool = pb_pool_create(&shape);

	pb_alloc_lock();
	if (!pool)
		scratch->ceiling = shape.size / 2;
	/* A release, a fork or another pool's growth may have come in between. */
	if (pool && !scratch->ended && !pb_load(&pb_span_at(pool->base)->retired) &&
	    pool_bytes + shape.size <= settings.scratch_limit) {
		pool_bytes += shape.size;
		grows++;
		replace_pool(scratch, pool);
		pool = NULL;
	}
	pb_alloc_unlock();
	if (pool)
		pb_pool_destroy(pool);
}

static void *alloc_inside(struct pb_scratch *scratch, size_t alignment, size_t size)
{
	for (;;) {
		struct pb_demand outside = { scratch->outside_bytes, scratch->outside_blocks };
		struct pb_thread *self = pb_enter();
		struct pb_demand grow_to = { 0 };
		void *ptr;

		pb_lock(&scratch->lock);
		ptr = pb_alloc_and_learn(&scratch->learner, scratch->pool, outside, alignment, size,
					 &grow_to);
		scratch->quick = scratch->learner.peak.blocks ? NULL : scratch->pool;
		pb_unlock(&scratch->lock);
		pb_leave(self);
		if (!grow_to.blocks)
			return ptr;
		grow(scratch, grow_to);
	}
}

static void outside_freed(struct pb_watcher *watcher)
{
	struct outside *outside = container_of(watcher, struct outside, watcher);

	outside->scratch->outside_bytes -= outside->bytes;
	outside->scratch->outside_blocks--;
	outside_pending--;
	pb_ref_put(&outside->scratch->ref);
	free(outside);
}

static void *alloc_outside(struct pb_scratch *scratch, size_t alignment, size_t size)
{
	void *ptr = pinbuf_heap_alloc(pinbuf_default_heap(PINBUF_MEMORY_PRIVATE), alignment, size);
	struct outside *outside = ptr && scratch ? malloc(sizeof(*outside)) : NULL;

	if (ptr)
		outside_total += size;
	/* Without memory to watch it, the block is as good; the pool only learns less. */
	if (!outside)
		return ptr;
	*outside = (struct outside){ { outside_freed }, scratch, pb_footprint(alignment, size) };
	pb_ref_get(&scratch->ref);
	scratch->outside_bytes += outside->bytes;
	scratch->outside_blocks++;
	outside_pending++;
	if (pb_block_watch(pb_block_state(ptr), &outside->watcher))
		outside_freed(&outside->watcher);
	return ptr;
}

static pb_noinline void *alloc_slowly(const void *key, size_t alignment, size_t size)
{
	struct pb_scratch *scratch = NULL;
	void *ptr = NULL;

	if (pb_is_plugged(PINBUF_ROLE_SCRATCH) &&
	    pb_plugin_alloc(PINBUF_ROLE_SCRATCH, alignment, size, &ptr))
		return ptr;
	alignment = pb_pick_alignment(alignment, size);
	if (!alignment)
		return NULL;

	if (size <= PB_MAX_BLOCK && alignment <= PB_MAX_BLOCK)
		scratch = key ? get_keyed(key) : get_own();
	if (scratch)
		ptr = alloc_inside(scratch, alignment, size);
	if (!ptr)
		ptr = alloc_outside(scratch, alignment, size);
	if (scratch)
		pb_ref_put(&scratch->ref);
	return ptr;
}

static pb_inline size_t quick_alignment(size_t alignment, size_t size)
{
	if (unlikely(pb_is_plugged(PINBUF_ROLE_SCRATCH)))
		return 0;
	return pb_plain_alignment(alignment, size);
}

static pb_inline void *alloc_own(size_t alignment, size_t size)
{
	size_t quick = quick_alignment(alignment, size);
	struct pb_thread *self = pb_self;
	void *ptr = NULL;

	if (pb_try_enter(self) && likely(quick && self->scratch && self->scratch->quick))
		ptr = pb_pool_alloc(self->scratch->quick, quick, size);
	pb_leave_quickly(self);
	return likely(ptr) ? ptr : alloc_slowly(NULL, alignment, size);
}

static pb_noinline void *alloc_own_unusual(size_t alignment, size_t size)
{
	return alloc_own(alignment, size);
}

void *pinbuf_scratch_alloc(size_t alignment, size_t size)
{
	/* The usual alignment as a constant, which folds much of the path away. */
	if (likely(alignment == PB_MIN_ALIGNMENT && size))
		return alloc_own(PB_MIN_ALIGNMENT, size);
	return alloc_own_unusual(alignment, size);
}

void *pinbuf_scratch_alloc_keyed(const void *key, size_t alignment, size_t size)
{
	size_t quick = quick_alignment(alignment, size);
	struct pb_thread *self = pb_self;
	struct pb_scratch *scratch;
	void *ptr = NULL;

	if (!key)
		return pinbuf_scratch_alloc(alignment, size);
	scratch = pb_try_enter(self) && quick ? find_keyed(key) : NULL;
	if (likely(scratch)) {
		pb_lock(&scratch->lock);
		if (likely(scratch->quick))
			ptr = pb_pool_alloc(scratch->quick, quick, size);
		pb_unlock(&scratch->lock);
	}
	pb_leave_quickly(self);
	return likely(ptr) ? ptr : alloc_slowly(key, alignment, size);
}

static void count_pool(struct pinbuf_scratch_stats *stats, struct pb_pool *pool)
{
	size_t bytes = 0;

	if (!pool)
		return;
	stats->pools++;
	stats->overhead_bytes += pb_pool_overhead(pool);
	stats->pending_blocks += pb_pool_pending(pool, &bytes);
}

static void count_scratch(struct pinbuf_scratch_stats *stats, const struct pb_scratch *scratch)
{
	stats->overhead_bytes += sizeof(*scratch);
	count_pool(stats, scratch->pool);
}

int pinbuf_get_scratch_stats(struct pinbuf_scratch_stats *stats)
{
	struct pinbuf_scratch_stats ours = { 0 };
	struct pb_thread *thread;
	struct pb_pool *pool;

	pb_pause_threads();
	pb_list_for_each(thread, &pb_threads, link)
		if (thread->scratch)
			count_scratch(&ours, thread->scratch);
	for (size_t i = 0; i < ARRAY_SIZE(keyed); i++)
		for (struct pb_scratch *at = pb_load(&keyed[i]); at; at = pb_load(&at->next))
			count_scratch(&ours, at);
	pb_list_for_each(pool, &orphans, link)
		count_pool(&ours, pool);
	ours.pool_bytes = pool_bytes;
	ours.grows = grows;
	pb_resume_threads();

	ours.outside_bytes = outside_total;
	ours.pending_blocks += outside_pending;
	return pb_sized_out(stats, &ours, "pinbuf_scratch_stats");
}
