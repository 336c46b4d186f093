// SPDX-License-Identifier: MIT
/* Pinning in place and unpinning, as hooks hear of them, and finding the hooks' cookies. */
#include <stdlib.h>

#include <pinbuf/malloc.h>

#include "alloc/alloc.h"
#include "base/error.h"
#include "base/fork.h"
#include "region/pin.h"

/* Hooks deal in spans, so a pin gets one: of the private default heap, but on none of its lists. */
struct pin {
	struct pb_span span;
	struct pb_region region; /* only describes it */
	struct pb_range range;
	uint64_t number;
};

/* Changed under the allocator lock. A pin that no hook wanted is not here. */
static struct pb_ranges pins;
static uint64_t pins_made;

static void reclaim(struct pb_deferred *deferred)
{
	free(container_of(deferred, struct pin, span.deferred));
}

static int tell_hooks(struct pinbuf_heap *heap, void *ptr, size_t size)
{
	struct pin *pin = pb_zalloc(sizeof(*pin));
	struct pb_error error = { 0 };
	bool wanted;

	if (!pin)
		return -ENOMEM;
	pin->region = (struct pb_region){ .base = ptr, .size = size };
	pb_store(&pin->region.backing.guarantee, pb_guarantee_of(ptr, size));
	pin->span = (struct pb_span){ .heap = heap, .region = &pin->region, .in_place = true };
	pin->range.start = (uintptr_t)ptr;
	pin->range.end = (uintptr_t)ptr + size;

	pb_alloc_lock();
	if (pb_hooks_attach(&pin->span))
		pb_error_save(&error);
	wanted = !error.code && pb_load(&pin->span.bindings);
	if (wanted) {
		pin->number = ++pins_made;
		pb_ranges_add(&pins, &pin->range);
	} else {
		pb_hooks_detach(&pin->span);
	}
	pb_alloc_unlock();
	if (!wanted)
		free(pin);
	return error.code ? pb_error_restore(&error) : 0;
}

int pinbuf_pin(void *ptr, size_t size)
{
	struct pinbuf_heap *heap = pinbuf_default_heap(PINBUF_MEMORY_PRIVATE);
	int err = pb_register_if_asked(heap) ?: pb_pin_pages(ptr, size);

	/* A hook that pins something must not be called from inside itself. */
	if (err || pb_in_hook_of(heap))
		return err;
	err = tell_hooks(heap, ptr, size);
	if (err) {
		pb_unpin_pages(ptr, size);
		errno = -err;
	}
	return err;
}

struct search {
	const void *ptr;
	size_t size;
	struct pin *newest;
};

/* Of equal pins the oldest stays longest, since a driver may have refused to repeat itself. */
static int note_if_newer(struct pb_range *range, void *context)
{
	struct pin *pin = container_of(range, struct pin, range);
	struct search *search = context;

	if (pin->region.base == search->ptr && pin->region.size == search->size &&
	    (!search->newest || pin->number > search->newest->number))
		search->newest = pin;
	return 0;
}

int pinbuf_unpin(void *ptr, size_t size)
{
	struct search search = { ptr, size, NULL };

	pb_alloc_lock();
	pb_ranges_visit(&pins, (uintptr_t)ptr, (uintptr_t)ptr + 1, note_if_newer, &search);
	if (search.newest) {
		pb_ranges_remove(&pins, &search.newest->range);
		pb_hooks_detach(&search.newest->span);
	}
	pb_alloc_unlock();
	if (search.newest)
		pb_grace_defer(&search.newest->span.deferred, reclaim);
	return pb_unpin_pages(ptr, size);
}

int pinbuf_unpin_region(const void *ptr)
{
	struct pb_span *span = pinbuf_in_heap(ptr) ? pb_span_at(ptr) : NULL;

	if (!span || span->region->style.memory != PINBUF_MEMORY_PRIVATE)
		return pb_fail(EINVAL,
			       "%p is in no private heap; pass a byte of a live block of one", ptr);
	if (pb_in_hook_of(NULL))
		return pb_fail(EDEADLK, "a hook cannot unpin a region; do it after the callback");

	pb_alloc_lock();
	span->unpinned = true;
	pb_alloc_unlock();
	pb_retire_weaker();

	pb_alloc_lock();
	pb_hooks_detach(span);
	pb_alloc_unlock();
	pb_region_unpin(span->region);
	return 0;
}

struct query {
	const struct pinbuf_hook *hook;
	uint64_t cookie;
	const char *base;
};

static bool ask_span(struct pb_span *span, struct query *query)
{
	if (!span || !pb_hook_cookie(query->hook, span, &query->cookie))
		return false;
	query->base = span->region->base;
	return true;
}

static int ask_pin(struct pb_range *range, void *query)
{
	return ask_span(&container_of(range, struct pin, range)->span, query);
}

int pinbuf_hook_cookie(const struct pinbuf_hook *hook, const void *ptr, uint64_t *cookie,
		       size_t *offset)
{
	unsigned int ticket = pb_grace_enter();
	struct pb_area *area = pb_area_at(ptr);
	struct pb_region *region = area ? area->region : pb_region_find(ptr);
	struct query query = { .hook = hook };
	bool found = (region && ask_span(pb_acquire(&region->user), &query)) ||
		     pb_ranges_visit(&pins, (uintptr_t)ptr, (uintptr_t)ptr + 1, ask_pin, &query);

	pb_grace_leave(ticket);
	if (!found)
		return pb_fail_quickly(
			ENOENT,
			"the hook has no region at this address; pass memory from its heap");
	if (cookie)
		*cookie = query.cookie;
	if (offset)
		*offset = (size_t)((const char *)ptr - query.base);
	return 0;
}

static int forget(struct pb_range *range, void *unused)
{
	pb_ranges_remove(&pins, range);
	pb_grace_defer(&container_of(range, struct pin, range)->span.deferred, reclaim);
	return 0;
}

/* A child has no pins, and by now no hooks. */
static void in_child(void)
{
	unsigned int ticket = pb_grace_enter();

	pb_ranges_visit(&pins, 0, UINTPTR_MAX, forget, NULL);
	pb_grace_leave(ticket);
}

PB_ON_FORK(PB_FORK_BUFFER, NULL, NULL, in_child);
