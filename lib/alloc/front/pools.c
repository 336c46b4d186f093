// SPDX-License-Identifier: MIT
/* The life of scratch pools, and the table of keys. */
#include <stdlib.h>

#include "alloc/front/pools.h"
#include "alloc/heap/block.h"
#include "base/settings.h"
#include "base/sized.h"
#include "registry/note.h"

#define FIRST_KEY_BITS 6
/* Each pool that ends pays for a look at so many others, so the cost stays linear. */
#define FEW_POOLS 4

/* Resized while the threads are paused. A bucket publishes its new entries to their sections. */
static _Atomic(struct pb_scratch *) first_buckets[1 << FIRST_KEY_BITS], *buckets = first_buckets;
static unsigned int key_bits = FIRST_KEY_BITS;

/* Under the allocator lock. */
static struct pb_list scratches = PB_LIST_INIT(scratches); /* those that have not ended */
static struct pb_list orphans = PB_LIST_INIT(orphans); /* pools whose scratch has done with them */
static size_t key_count;
static uint64_t pool_bytes, grows;

_Atomic(uint64_t) pb_outside_bytes, pb_outside_blocks;

static void free_scratch(struct pb_ref *ref)
{
	free(container_of(ref, struct pb_scratch, ref));
}

static _Atomic(struct pb_scratch *) *bucket_of(const void *key)
{
	return &buckets[pb_hash((uintptr_t)key, key_bits)];
}

struct pb_scratch *pb_scratch_find(const void *key)
{
	struct pb_scratch *scratch = pb_acquire(bucket_of(key));

	while (scratch && scratch->key != key)
		scratch = scratch->next;
	return scratch;
}

static void add_key(struct pb_scratch *scratch)
{
	scratch->next = pb_load(bucket_of(scratch->key));
	pb_publish(bucket_of(scratch->key), scratch);
}

/* Without memory for it, the chains only get longer. */
static void grow_table(void)
{
	_Atomic(struct pb_scratch *) *larger;
	struct pb_scratch *scratch;

	pb_pause_threads();
	larger = key_count >> key_bits ? calloc((size_t)4 << key_bits, sizeof(*larger)) : NULL;
	if (larger) {
		if (buckets != first_buckets)
			free((void *)buckets);
		buckets = larger;
		key_bits += 2;
		pb_list_for_each(scratch, &scratches, link)
			if (scratch->key)
				add_key(scratch);
	}
	pb_resume_threads();
}

static struct pb_scratch *make_scratch(const void *key, struct pb_thread *self)
{
	struct pb_scratch *scratch = calloc(1, sizeof(*scratch));

	if (!scratch)
		return NULL;
	pb_ref_init(&scratch->ref, free_scratch);
	scratch->key = key;
	scratch->ceiling = PB_MAX_BLOCK;
	pb_list_add(&scratch->link, &scratches);
	key_count += !!key;
	if (key)
		add_key(scratch);
	else
		self->scratch = scratch;
	return scratch;
}

struct pb_scratch *pb_scratch_get(const void *key)
{
	struct pb_thread *self = pb_enter();
	struct pb_scratch *scratch = key ? pb_scratch_find(key) : self ? self->scratch : NULL;
	bool crowded;

	if (scratch)
		pb_ref_get(&scratch->ref);
	pb_leave(self);
	if (scratch || (!key && !self))
		return scratch;

	pb_alloc_lock();
	scratch = key ? pb_scratch_find(key) : NULL;
	if (!scratch)
		scratch = make_scratch(key, self);
	if (scratch)
		pb_ref_get(&scratch->ref);
	crowded = key_count >> key_bits;
	pb_alloc_unlock();
	if (crowded)
		grow_table();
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
	key_count = 0;
}

static void free_block(char *base)
{
	pb_block_free(pb_entry_state(pb_entry_at(base), base), pb_block_recycle, base);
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
		free_block(pool->base);
		pb_pool_free(pool);
	}
}

void pinbuf_scratch_release(void)
{
	pb_pause_threads();
	pb_scratch_end_all();
	pb_resume_threads();
	pb_pools_collect(true);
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
	pb_pools_collect(false);
	return better;
}

void pb_scratch_grow(struct pb_scratch *scratch, struct pb_demand peak)
{
	struct pb_request request = { pinbuf_default_heap(PINBUF_MEMORY_PRIVATE),
				      .alignment = PB_PAGE };
	struct pinbuf_settings settings;
	struct pb_pool_shape shape;
	struct pb_pool *pool;
	bool wanted;
	char *base;

	if (pb_settings(&settings) || !plan_growth(scratch, peak, settings.scratch_limit, &shape))
		return;
	request.size = shape.size;
	base = pb_block_take(&request, PB_MAY_GROW);
	pool = base ? pb_pool_make(base, &shape) : NULL;

	pb_alloc_lock();
	if (!pool)
		scratch->ceiling = shape.size / 2;
	/* A release, a fork or another pool's growth may have come in between. */
	wanted = pool && !scratch->ended && pool->extent->pages->bins &&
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
		free_block(base);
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
