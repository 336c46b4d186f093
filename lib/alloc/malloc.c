// SPDX-License-Identifier: MIT
/* The malloc family: the quick paths, and sorting a pointer by who made it. */
#include <string.h>

#include <pinbuf/malloc.h>
#include <pinbuf/scratch.h>

#include "alloc/block.h"
#include "alloc/plugin.h"
#include "alloc/pool.h"
#include "base/error.h"
#include "registry/note.h"

static pb_noinline void *alloc_slowly(size_t alignment, size_t size)
{
	void *ptr;

	if (pb_is_plugged(PINBUF_ROLE_DEFAULT) &&
	    pb_plugin_alloc(PINBUF_ROLE_DEFAULT, alignment, size, &ptr))
		return ptr;
	return pb_block_alloc(pinbuf_default_heap(PINBUF_MEMORY_PRIVATE), alignment, size);
}

static pb_inline void *alloc(size_t alignment, size_t size)
{
	void *ptr;

	if (likely(!pb_is_plugged(PINBUF_ROLE_DEFAULT) &&
		   pb_block_from_cache(PB_PRIVATE_HEAP, alignment, size, &ptr)))
		return ptr;
	return alloc_slowly(alignment, size);
}

void *pinbuf_malloc(size_t size)
{
	return alloc(0, size);
}

void *pinbuf_aligned_alloc(size_t alignment, size_t size)
{
	/* The usual alignment as a constant, which folds most of the path away. */
	if (likely(alignment == PB_MIN_ALIGNMENT))
		return alloc(PB_MIN_ALIGNMENT, size);
	return alloc(alignment, size);
}

void *pinbuf_heap_alloc(struct pinbuf_heap *heap, size_t alignment, size_t size)
{
	void *ptr;

	if (unlikely(!heap))
		return pb_fail_null(EINVAL,
				    "the heap is NULL; pass one, such as pinbuf_default_heap()");
	if (likely(pb_block_from_cache(heap->id, alignment, size, &ptr)))
		return ptr;
	return pb_block_alloc(heap, alignment, size);
}

void *pinbuf_calloc(size_t count, size_t size)
{
	size_t total;
	void *ptr;

	if (pb_mul_overflows(count, size, &total))
		return pb_fail_null(ENOMEM, "%zu elements of %zu bytes overflow; ask for less",
				    count, size);
	ptr = pinbuf_malloc(total);
	return ptr ? memset(ptr, 0, total) : NULL;
}

/* A live block of this family. */
struct found {
	enum pinbuf_kind kind;
	struct pb_state *state;
	uint64_t word;
	struct pb_plugged *plugged;
};

static bool find(const void *ptr, struct found *found)
{
	found->state = pb_block_state(ptr);
	found->word = found->state ? pb_acquire(&found->state->word) : 0;
	if (found->word & PB_LIVE) {
		bool in_pool = pb_load(&pb_page_at(ptr)->use) == PB_USE_POOL;

		found->kind = in_pool ? PINBUF_KIND_SCRATCH : PINBUF_KIND_HEAP;
		return true;
	}

	found->plugged = pb_plugged_at(ptr);
	if (!found->plugged)
		return false;
	found->kind = PINBUF_KIND_PLUGGED;
	found->state = &found->plugged->loose.state;
	found->word = pb_acquire(&found->state->word);
	return found->word & PB_LIVE;
}

static int refuse(const void *ptr)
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

static void forget_scratch(void *ptr, uint64_t word)
{
	pb_debug_free(ptr, pb_word_size(word));
}

static pb_noinline int free_slowly(void *ptr)
{
	unsigned int ticket;
	struct found found;
	int err = -ENOENT;

	if (!ptr)
		return 0;
	/* A second free at the same moment must not take the books away under this one. */
	ticket = pb_grace_enter();
	if (find(ptr, &found)) {
		if (found.kind == PINBUF_KIND_HEAP)
			err = pb_block_free(found.state, pb_block_recycle, ptr);
		else if (found.kind == PINBUF_KIND_SCRATCH)
			err = pb_block_free_in_place(found.state, forget_scratch, ptr);
		else
			err = pb_block_free(found.state, pb_plugged_recycle, found.plugged);
	}
	pb_grace_leave(ticket);
	return err ? refuse(ptr) : 0;
}

static pb_noinline int recycle(void *ptr, uint64_t word)
{
	pb_block_recycle(ptr, word);
	return 0;
}

static pb_inline struct pb_cache *enter_cache(struct pb_thread *self, struct pb_page *page)
{
	/* Read inside the section, since retiring a span changes it. */
	return pb_try_enter(self) ? self->caches[pb_load(&page->cache)] : NULL;
}

static pb_inline int free_small(void *ptr, struct pb_page *page, unsigned int class)
{
	struct pb_state *state = pb_slab_state(page, ptr);
	struct pb_thread *self = pb_self;
	struct pb_cache *cache;
	uint64_t word;

	/* Its next user writes it, and the atomic step of the next free waits for that write. */
	__builtin_prefetch(ptr, 1);
	word = likely(state) ? pb_state_clear(state) : 0;
	if (unlikely(!word))
		return free_slowly(ptr);
	cache = enter_cache(self, page);
	if (unlikely(!cache || cache->depths[class] == PB_STACK_DEPTH)) {
		pb_leave_quickly(self);
		return recycle(ptr, word);
	}
	pb_debug_free(ptr, pb_word_size(word));
	cache->stacks[class][cache->depths[class]++] = (struct pb_slot){ ptr, state };
	pb_count_free(&cache->counts, pb_word_size(word));
	pb_leave_quickly(self);
	return 0;
}

static pb_inline int free_extent(void *ptr, struct pb_page *page)
{
	uint64_t word = likely(!((uintptr_t)ptr % PB_PAGE)) ? pb_state_clear(&page->state) : 0;
	size_t pages = pb_load(&page->length);
	struct pb_thread *self = pb_self;
	struct pb_cache *cache;

	if (unlikely(!word))
		return free_slowly(ptr);
	cache = enter_cache(self, page);
	if (!cache || pages > PB_CACHED_PAGES || cache->pages + pages > cache->budget) {
		pb_leave_quickly(self);
		return recycle(ptr, word);
	}
	/* It is the next of its length to be handed out, and written. */
	__builtin_prefetch(ptr, 1);
	pb_debug_free(ptr, pb_word_size(word));
	pb_cache_push_extent(cache, ptr, page, pages);
	pb_count_free(&cache->counts, pb_word_size(word));
	pb_leave_quickly(self);
	return 0;
}

int pinbuf_free(void *ptr)
{
	struct pb_page *page = pb_page_lookup(ptr);
	unsigned int use;

	if (unlikely(!page))
		return free_slowly(ptr);
	use = pb_load(&page->use);
	if (likely(pb_use_is_slab(use)))
		return free_small(ptr, page, use);
	if (use != PB_USE_POOL)
		return free_extent(ptr, page);
	return likely(pb_pool_free(page, ptr)) ? 0 : free_slowly(ptr);
}

static bool resize_in_place(void *ptr, const struct found *found, size_t size)
{
	size_t old_size = pb_word_size(found->word);

	if (size == old_size)
		return true;
	/* A block in flight keeps its extent, and whole pages must be page-aligned. */
	if ((found->word & PB_NOTED) || ((uintptr_t)ptr & (pb_pick_alignment(0, size) - 1)))
		return false;
	if (found->kind == PINBUF_KIND_HEAP)
		return pb_block_resize(ptr, found->state, found->word, size);
	if (size > old_size || !pb_state_resize(found->state, found->word, size))
		return false;
	if (found->kind == PINBUF_KIND_SCRATCH)
		pb_debug_resize(ptr, old_size, size);
	return true;
}

static void *alloc_like(const void *ptr, const struct found *found, size_t size)
{
	size_t alignment = pb_max(pb_word_alignment(found->word), pb_pick_alignment(0, size));

	if (found->kind == PINBUF_KIND_PLUGGED)
		return pb_plugged_new(&found->plugged->allocator, alignment, size);
	if (found->kind == PINBUF_KIND_SCRATCH)
		return pinbuf_scratch_alloc(alignment, size);
	return pinbuf_heap_alloc(pb_span_at(ptr)->heap, alignment, size);
}

void *pinbuf_realloc(void *ptr, size_t size)
{
	struct found found;
	void *moved;

	if (!ptr)
		return pinbuf_malloc(size);
	if (!find(ptr, &found) || ((found.word & PB_NOTED) && pb_block_is_owned(found.state))) {
		refuse(ptr);
		return NULL;
	}
	if (pinbuf_in_heap(ptr) && pb_span_at(ptr)->region->absent)
		return pb_fail_null(
			EINVAL,
			"the bytes at %p stayed with the parent process; free the block, and allocate anew",
			ptr);
	if (resize_in_place(ptr, &found, size))
		return ptr;

	moved = alloc_like(ptr, &found, size);
	if (!moved)
		return NULL;
	memcpy(moved, ptr, pb_min(size, pb_word_size(found.word)));
	pinbuf_free(ptr);
	return moved;
}

size_t pinbuf_usable_size(const void *ptr)
{
	unsigned int ticket = pb_grace_enter();
	struct found found;
	size_t size = find(ptr, &found) ? pb_word_size(found.word) : 0;

	pb_grace_leave(ticket);
	return size;
}

bool pinbuf_in_heap(const void *ptr)
{
	return pb_area_at(ptr);
}
