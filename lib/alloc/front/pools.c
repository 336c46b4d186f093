// SPDX-License-Identifier: MIT
/* The life of scratch pools, and the table of keys. */
#include <stdlib.h>

#include "alloc/front/pools.h"
#include "base/settings.h"
#include "base/sized.h"
#include "registry/note.h"

#define KEY_BITS 16
/* Each pool that ends pays for a look at so many others, so the cost stays linear. */
#define FEW_POOLS 4

/* Only the buckets in use take memory. Each publishes its new entries to other threads' sections. */
static _Atomic(struct pb_scratch *) buckets[1 << KEY_BITS];

/* Under the allocator lock. */
static struct pb_list scratches = PB_LIST_INIT(scratches); /* those that have not ended */
static struct pb_list orphans = PB_LIST_INIT(orphans); /* pools whose scratch has done with them */
static uint64_t pool_bytes, grows;

_Atomic(uint64_t) pb_outside_bytes, pb_outside_blocks;

static void free_scratch(struct pb_ref *ref)
{
	free(container_of(ref, struct pb_scratch, ref));
}

static _Atomic(struct pb_scratch *) *bucket_of(const void *key)
{
	return &buckets[pb_hash((uintptr_t)key, KEY_BITS)];
}

struct pb_scratch *pb_scratch_find(const void *key)
{
	struct pb_scratch *scratch = pb_acquire(bucket_of(key));

	while (scratch && scratch->key != key)
		scratch = scratch->next;
	return scratch;
}

static struct pb_scratch *make_scratch(const void *key)
{
	struct pb_scratch *scratch = calloc(1, sizeof(*scratch));

	if (!scratch)
		return NULL;
	pb_ref_init(&scratch->ref, free_scratch);
	scratch->key = key;
	scratch->ceiling = PB_MAX_BLOCK;
	pb_list_add(&scratch->link, &scratches);
	scratch->next = pb_load(bucket_of(key));
	if (key)
		pb_publish(bucket_of(key), scratch);
	else
		pb_self->scratch = scratch;
	return scratch;
}

struct pb_scratch *pb_scratch_get(const void *key)
{
	struct pb_thread *self = pb_enter();
	struct pb_scratch *scratch = key ? pb_scratch_find(key) : pb_self->scratch;

	if (scratch)
		pb_ref_get(&scratch->ref);
	pb_leave(self);
	if (scratch || (!key && !self))
		return scratch;

	pb_alloc_lock();
	scratch = key ? pb_scratch_find(key) : NULL;
	if (!scratch)
		scratch = make_scratch(key);
	if (scratch)
		pb_ref_get(&scratch->ref);
	pb_alloc_unlock();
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
	pb_list_del(&scratch->link);
	pb_ref_put(&scratch->ref);
}

void pb_scratch_end_thread(struct pb_thread *thread)
{
	if (thread->scratch)
		end_scratch(thread->scratch);
	thread->scratch = NULL;
}

void pb_scratch_end_all(void)
{
	struct pb_scratch *scratch;
	struct pb_thread *thread;

	pb_list_for_each(thread, &pb_threads, link)
		pb_scratch_end_thread(thread);
	pb_list_for_each_safe(scratch, &scratches, link) {
		pb_store(bucket_of(scratch->key), NULL);
		end_scratch(scratch);
	}
}

void pb_pools_collect(bool all)
{
	struct pb_list empty = PB_LIST_INIT(empty), pending = PB_LIST_INIT(pending);
	struct pb_pool *pool;

	pb_alloc_lock();
	for (size_t seen = 0; !pb_list_empty(&orphans) && (all || seen < FEW_POOLS); seen++) {
		pool = container_of(orphans.next, struct pb_pool, link);
		pb_list_move(&pool->link, pb_pool_last(pool) == pool->blocks ? &empty : &pending);
	}
	pb_list_for_each_safe(pool, &pending, link)
		pb_list_move(&pool->link, &orphans);
	pb_list_for_each(pool, &empty, link) {
		pool_bytes -= pb_pool_size(pool);
		pb_pool_close(pool);
	}
	pb_alloc_unlock();

	if (!pb_list_empty(&empty))
		pb_await_sections();
	pb_list_for_each_safe(pool, &empty, link) {
		pb_block_recycle(&pool->tract->state, pool->base,
				 pb_live_word(pb_pool_size(pool), PB_PAGE));
		pb_pool_free(pool);
	}
}

void pinbuf_scratch_release(void)
{
	bool any;

	pb_alloc_lock();
	any = !pb_list_empty(&scratches);
	pb_alloc_unlock();
	if (any) {
		pb_pause_threads();
		pb_scratch_end_all();
		pb_resume_threads();
	}
	pb_pools_collect(true);
}

/* Shapes the next pool, and lets the old one go first, to make room. False if that is as good. */
static bool plan_growth(struct pb_scratch *scratch, struct pb_demand peak, uint64_t limit,
			struct pb_pool_shape *shape)
{
	uint64_t others = pool_bytes - pb_pool_size(scratch->pool);
	uint64_t room = limit > others ? limit - others : 0;
	size_t most = room < scratch->ceiling ? (size_t)room : scratch->ceiling;

	if (scratch->ended || !pb_shape_pool(shape, peak, scratch->pool, most))
		return false;
	replace_pool(scratch, NULL);
	return true;
}

void pb_scratch_grow(struct pb_scratch *scratch, struct pb_demand peak)
{
	struct pb_block_request request = { pinbuf_default_heap(PINBUF_MEMORY_PRIVATE),
					    .alignment = PB_PAGE };
	struct pinbuf_settings settings;
	struct pb_pool_shape shape;
	struct pb_pool *pool;
	bool wanted;
	char *base;

	if (pb_settings(&settings))
		return;
	pb_alloc_lock();
	wanted = plan_growth(scratch, peak, settings.scratch_limit, &shape);
	pb_alloc_unlock();
	pb_pools_collect(false);
	if (!wanted)
		return;
	request.size = shape.size;
	base = pb_block_take(&request, PB_MAY_GROW);
	pool = base ? pb_pool_make(base, &shape) : NULL;

	pb_alloc_lock();
	if (!pool)
		scratch->ceiling = shape.size / 2;
	/* A release, a fork or another pool's growth may have come in between. */
	wanted = pool && !scratch->ended && pool->tract->pages->open &&
		 pool_bytes + shape.size <= settings.scratch_limit;
	if (wanted) {
		pool_bytes += shape.size;
		grows++;
		pb_pool_open(pool);
		replace_pool(scratch, pool);
	}
	pb_alloc_unlock();
	if (pool && !wanted)
		pb_pool_free(pool);
	if (base && !wanted)
		pb_block_free(pb_block_state(base), pb_block_recycle, base);
}

static void count_pool(struct pinbuf_scratch_stats *stats, struct pb_pool *pool)
{
	size_t bytes = 0;

	stats->pools++;
	stats->overhead_bytes += pool->overhead;
	stats->pending_blocks += pb_pool_pending(pool, &bytes);
}

int pinbuf_get_scratch_stats(struct pinbuf_scratch_stats *stats)
{
	struct pinbuf_scratch_stats ours = { .outside_bytes = pb_outside_bytes,
					     .pending_blocks = pb_outside_blocks };
	struct pb_scratch *scratch;
	struct pb_pool *pool;

	pb_pause_threads();
	pb_list_for_each(scratch, &scratches, link) {
		ours.overhead_bytes += sizeof(*scratch);
		if (scratch->pool)
			count_pool(&ours, scratch->pool);
	}
	pb_list_for_each(pool, &orphans, link)
		count_pool(&ours, pool);
	ours.pool_bytes = pool_bytes;
	ours.grows = grows;
	pb_resume_threads();
	return pb_sized_out(stats, &ours, "pinbuf_scratch_stats");
}
