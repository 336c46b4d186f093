// SPDX-License-Identifier: MIT
/* Making spans under the limits, and freeing them. */
#include <stdlib.h>

#include "alloc/heap/span.h"
#include "base/error.h"
#include "base/lifeline.h"
#include "base/settings.h"

struct pb_holdings pb_holdings;

static int check_limit(const struct pb_holdings *sums, uint64_t limit, const char *name,
		       size_t size)
{
	if (size <= pb_room_under(sums, limit))
		return 0;
	return pb_fail(ENOMEM,
		       "%zu more bytes exceed %s, %ju bytes with %ju held; free some, or raise it",
		       size, name, (uintmax_t)limit, (uintmax_t)(sums->held + sums->promised));
}

void pb_account(struct pinbuf_heap *heap, int64_t promised, int64_t held)
{
	struct pb_holdings *both[] = { &heap->holdings, &pb_holdings };

	for (size_t i = 0; i < ARRAY_SIZE(both); i++) {
		both[i]->promised += promised;
		both[i]->held += held;
		if (both[i]->held > both[i]->peak_held)
			both[i]->peak_held = both[i]->held;
	}
}

static void reclaim(struct pb_deferred *deferred)
{
	struct pb_span *span = container_of(deferred, struct pb_span, deferred);

	pb_pages_free(&span->pages);
	free(span);
}

void pb_span_destroy(struct pb_span *span)
{
	pb_debug_allow(span->pages.base, span->pages.count * PB_PAGE);
	pb_alloc_lock();
	pb_hooks_detach(span);
	pb_alloc_unlock();
	if (span->pages.area.ops)
		pb_area_remove(&span->pages.area);
	pb_region_destroy(span->region);
	pb_bequests_drop(&span->bequests);
	pb_grace_defer(&span->deferred, reclaim);
}

/* Lists a span whose bytes were promised. Returns 1 if a hook was to pin it, and none has. */
static int join(struct pb_span *span, struct pb_span_order *order, uint64_t since)
{
	struct pinbuf_heap *heap = span->heap;
	bool dedicated = !order->head && !order->reserved;
	int err = dedicated ? 0 : pb_pages_enter(&span->pages, span->region, heap, heap->id);

	if (!err && order->reserved && span->region->stopgap)
		err = pb_fail(EAGAIN, "/dev/pinbuf cannot be opened just now; close some files");
	if (err)
		return err;
	/* A reserve is there to spare its users the page faults too. */
	if (order->reserved)
		pb_set_entries(span->pages.base, span->pages.count, 0);

	pb_alloc_lock();
	err = pb_hooks_attach(span);
	if (!err)
		err = order->request.hook_pins && !span->pinning_hooks;
	if (!err) {
		span->charged = order->request.size;
		pb_account(heap, -(int64_t)span->charged, (int64_t)span->charged);
		heap->users++;
		span->visitors += span->reserved;
		pb_list_add_tail(&span->link, &heap->spans);
	}
	if (!err && !dedicated) {
		pb_debug_forbid(span->region->base, span->region->size);
		order->taken = pb_space_add(span, order->head, since);
		heap->refusal.count = 0;
		heap->grown_since_fork += span->charged;
		heap->stopgap = span->region->stopgap;
		heap->chances++;
	}
	pb_alloc_unlock();
	return err;
}

static struct pb_span *make(struct pinbuf_heap *heap, struct pb_span_order *order)
{
	struct pb_error error = { 0 };
	struct pb_span *span;
	int err = 0;

	do {
		uint64_t since = pb_fork_clock();

		span = pb_zalloc(sizeof(*span));
		if (!span)
			return NULL;
		order->request.hook_pins = !err && !order->region && heap->pinning_hooks;
		span->region = order->region ? order->region : pb_region_create(&order->request);
		order->region = NULL;
		if (!span->region) {
			free(span);
			return NULL;
		}
		span->heap = heap;
		span->zone = order->head ? pb_zone_for(heap, pb_self) : &heap->first_zone;
		span->reserved = order->reserved;
		pb_list_init(&span->empty_link);
		pb_publish(&span->region->user, span);
		err = join(span, order, since);
		if (!err)
			return span;
		if (err < 0)
			pb_error_save(&error);
		pb_span_destroy(span);
	} while (err > 0);
	pb_error_restore(&error);
	return NULL;
}

struct pb_span *pb_span_create(struct pinbuf_heap *heap, struct pb_span_order *order)
{
	size_t size = order->request.size;
	struct pinbuf_settings settings;
	struct pb_span *span;
	bool fits;

	/* The new region would call the hook again, without end. */
	if (pb_in_hook_of(heap))
		return pb_fail_null(EDEADLK,
				    "a hook cannot make its own heap grow; use another heap");
	if (pb_settings(&settings) || pb_register_if_asked(heap))
		return NULL;
	pb_alloc_lock();
	fits = !check_limit(&heap->holdings, heap->limit, "the heap's limit", size) &&
	       !check_limit(&pb_holdings, settings.limit, "PINBUF_LIMIT", size);
	pb_account(heap, fits ? (int64_t)size : 0, 0);
	pb_alloc_unlock();

	span = fits ? make(heap, order) : NULL;
	if (fits && !span) {
		pb_alloc_lock();
		pb_account(heap, -(int64_t)size, 0);
		pb_alloc_unlock();
	}
	return span;
}
