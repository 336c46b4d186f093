// SPDX-License-Identifier: MIT
/* Freeing, with every check. */
#include <pinbuf/malloc.h>

#include "alloc/front/front.h"
#include "base/error.h"
#include "registry/note.h"

bool pb_find_block(const void *ptr, struct pb_found *found)
{
	uint64_t entry = pb_entry_at(ptr);

	found->kind = pb_entry_use(entry) == PB_USE_POOL ? PINBUF_KIND_SCRATCH : PINBUF_KIND_HEAP;
	found->state = pb_entry_state(entry, ptr);
	found->word = found->state ? pb_acquire(&found->state->word) : 0;
	if (found->word & PB_LIVE)
		return true;

	found->plugged = (struct pb_plugged *)pb_loose_at(ptr, PINBUF_KIND_PLUGGED);
	if (!found->plugged)
		return false;
	found->kind = PINBUF_KIND_PLUGGED;
	found->state = &found->plugged->loose.state;
	found->word = pb_acquire(&found->state->word);
	return found->word & PB_LIVE;
}

int pb_refuse_pointer(const void *ptr)
{
	struct pinbuf_info info = { .struct_size = sizeof(info) };
	bool live = !pinbuf_lookup(ptr, &info) && info.kind != PINBUF_KIND_PIN;

	if (live && info.base == ptr)
		return pb_fail(EINVAL, "%p belongs to a buffer; drop it with pinbuf_unref()", ptr);
	if (live)
		return pb_fail(EINVAL, "%p points into the block at %p; pass the block's start",
			       ptr, info.base);
	if (pinbuf_in_heap(ptr))
		return pb_fail(EINVAL, "%p is already free; free each block once", ptr);
	return pb_fail(
		EINVAL,
		"%p is already free, or is not pinbuf's; return it once, to the allocator that made it",
		ptr);
}

static void forget_scratch(struct pb_state *state, void *ptr, uint64_t word)
{
	pb_debug_free(ptr, pb_word_size(word));
}

static pb_noinline int free_slowly(void *ptr)
{
	unsigned int ticket;
	struct pb_found found;
	int err = -ENOENT;

	if (!ptr)
		return 0;
	/* A second free at the same moment must not take the metadata away under this one. */
	ticket = pb_grace_enter();
	if (pb_find_block(ptr, &found)) {
		if (found.kind == PINBUF_KIND_HEAP)
			err = pb_block_free(found.state, pb_block_recycle, ptr);
		else if (found.kind == PINBUF_KIND_SCRATCH)
			err = pb_block_free_in_place(found.state, forget_scratch, ptr);
		else
			err = pb_block_free(found.state, pb_plugged_recycle, found.plugged);
	}
	pb_grace_leave(ticket);
	return err ? pb_refuse_pointer(ptr) : 0;
}

/* These two end the section, for a block that has been found and is freed by now, or is not. */
static pb_noinline int leave_to_recycle(void *ptr, struct pb_state *state, uint64_t word)
{
	pb_leave_quickly(pb_self);
	pb_block_recycle(state, ptr, word);
	return 0;
}

static pb_noinline int leave_to_search(void *ptr)
{
	pb_leave_quickly(pb_self);
	return free_slowly(ptr);
}

/* Once its state is clear, the pool may hand the bytes out again. */
static pb_noinline int free_in_pool(void *ptr, struct pb_pool *pool)
{
	struct pb_state *state = pb_pool_state(pool, ptr);
	uint64_t word = likely(state) ? pb_load(&state->word) : 0;

	if (unlikely((word & (PB_LIVE | PB_NOTED)) != PB_LIVE))
		return leave_to_search(ptr);
	pb_debug_free(ptr, pb_word_size(word));
	if (unlikely(!atomic_compare_exchange_strong(&state->word, &word, 0)))
		return leave_to_search(ptr);
	pb_leave_quickly(pb_self);
	return 0;
}

static pb_noinline int free_large(void *ptr, _Atomic(uint64_t) *page, uint64_t entry)
{
	struct pb_tract *tract = pb_entry_record(entry);
	struct pb_thread *self = pb_self;
	struct pb_cache *cache = self->caches[pb_entry_cache(entry)];
	uint64_t word;
	size_t length;

	if (pb_entry_use(entry) == PB_USE_POOL)
		return free_in_pool(ptr, pb_entry_record(entry));
	if (unlikely(!entry || (uintptr_t)ptr % PB_PAGE))
		return leave_to_search(ptr);
	word = pb_state_clear(&tract->state);
	if (unlikely(!word))
		return leave_to_search(ptr);
	length = pb_load(&tract->length);
	if (!cache || length > PB_CACHED_LENGTH || cache->pages + length > cache->budget ||
	    unlikely(pb_load(page) != entry))
		return leave_to_recycle(ptr, &tract->state, word);

	/* It is the next of its length to be handed out, and written. */
	__builtin_prefetch(ptr, 1);
	pb_debug_free(ptr, pb_word_size(word));
	pb_cache_push(cache, tract, length);
	pb_count_free(&cache->counts, pb_word_size(word));
	pb_leave_quickly(self);
	return 0;
}

/*
 * All in one section, so that a wrong free cannot see its record unmapped. The record may still
 * pass to another block before the atomic step, so the entry is read again after it.
 */
int pinbuf_free(void *ptr)
{
	struct pb_leaf *leaf = pb_leaf_at((uintptr_t)ptr);
	struct pb_thread *self = pb_self;
	_Atomic(uint64_t) *page;
	struct pb_state *state;
	struct pb_cache *cache;
	uint64_t entry, word;
	size_t class, depth;

	if (!pb_try_enter(self) || unlikely(!leaf))
		return leave_to_search(ptr);
	page = pb_page_in(leaf, ptr);
	entry = pb_acquire(page);
	class = pb_entry_use(entry);
	if (unlikely(!pb_use_is_slab(class)))
		return free_large(ptr, page, entry);

	/* Its next user writes it, and the atomic step of the next free waits for that write. */
	__builtin_prefetch(ptr, 1);
	state = pb_slab_state(entry, ptr);
	word = likely(state) ? pb_state_clear(state) : 0;
	if (unlikely(!word))
		return leave_to_search(ptr);
	cache = self->caches[pb_entry_cache(entry)];
	if (unlikely(!cache || pb_load(page) != entry))
		return leave_to_recycle(ptr, state, word);
	depth = cache->depths[class];
	if (unlikely(depth == PB_STACK_DEPTH))
		return leave_to_recycle(ptr, state, word);

	pb_debug_free(ptr, pb_word_size(word));
	cache->stacks[class][depth] = (struct pb_slot){ ptr, state };
	cache->depths[class] = (uint32_t)depth + 1;
	pb_count_free(&cache->counts, pb_word_size(word));
	pb_leave_quickly(self);
	return 0;
}

size_t pinbuf_usable_size(const void *ptr)
{
	unsigned int ticket = pb_grace_enter();
	struct pb_found found;
	size_t size = pb_find_block(ptr, &found) ? pb_word_size(found.word) : 0;

	pb_grace_leave(ticket);
	return size;
}

bool pinbuf_in_heap(const void *ptr)
{
	return pb_area_at(ptr);
}
