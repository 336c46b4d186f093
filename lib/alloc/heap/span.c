// SPDX-License-Identifier: MIT
/* Making and freeing spans. */
#include <stdlib.h>

#include "alloc/heap/hook.h"
#include "alloc/heap/limit.h"
#include "alloc/heap/span.h"
#include "base/error.h"
#include "base/settings.h"

/* From join(), in place of an error. */
#define PIN_IS_GONE 1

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
		pb_pages_leave(&span->pages);
	pb_region_destroy(span->region);
	pb_grace_defer(&span->deferred, reclaim);
}

static int cut_into_pages(struct pb_span *span)
{
	int err;

	span->pages.cache = span->heap->id;
	span->pages.area.heap = span->heap;
	err = pb_pages_enter(&span->pages, span->region);
	/* A reserve is there to spare its users the page faults too. */
	if (!err && span->reserved)
		pb_set_entries(span->pages.base, span->pages.count, 0);
	return err;
}

/* Lists a span whose bytes were promised. */
static int join(struct pb_span *span, struct pb_span_order *order)
{
	struct pinbuf_heap *heap = span->heap;
	bool dedicated = !order->head && !order->reserved;
	int err;

	if (order->reserved && span->region->stopgap)
		return pb_fail_quickly(
			EAGAIN,
			"/dev/pinbuf cannot be opened just now; close some descriptors, and reserve again");
	err = dedicated ? 0 : cut_into_pages(span);
	if (err)
		return err;

	pb_alloc_lock();
	err = pb_hooks_attach(span);
	if (!err && order->request.hook_pins && !pb_hooks_pin_span(span))
		err = PIN_IS_GONE;
	if (!err) {
		pb_limit_end_promise(heap, order->request.size);
		pb_limit_charge(span, order->request.size);
		heap->users++;
		span->visitors += span->reserved;
		pb_list_add_tail(&span->link, &heap->spans);
	}
	if (!err && !dedicated) {
		pb_debug_forbid(span->region->base, span->region->size);
		order->taken = pb_space_add(span, order->head);
		heap->stopgap = span->region->stopgap;
		heap->growths++;
	}
	pb_alloc_unlock();
	return err;
}

static int make(struct pinbuf_heap *heap, struct pb_span_order *order, struct pb_span **made)
{
	struct pb_span *span = pb_zalloc(sizeof(*span));
	struct pb_error error = { 0 };
	int err;

	if (!span)
		return -ENOMEM;
	order->request.hook_pins = !order->region && pb_hooks_pin(heap);
	span->region = order->region ? order->region : pb_region_create(&order->request);
	order->region = NULL;
	if (!span->region) {
		err = pb_errno();
		free(span);
		return err;
	}
	span->heap = heap;
	span->reserved = order->reserved;
	pb_list_init(&span->empty_link);
	pb_publish(&span->region->user, span);

	err = join(span, order);
	if (!err) {
		*made = span;
		return 0;
	}
	if (err < 0)
		pb_error_save(&error);
	pb_span_destroy(span);
	return err < 0 ? pb_error_restore(&error) : err;
}

struct pb_span *pb_span_create(struct pinbuf_heap *heap, struct pb_span_order *order)
{
	struct pinbuf_settings settings;
	struct pb_span *span = NULL;
	int err;

	/* The new region would call the hook again, without end. */
	if (pb_in_hook_of(heap))
		return pb_fail_null(
			EDEADLK,
			"a hook cannot make its own heap grow; allocate from another heap, or with malloc()");
	if (pb_settings(&settings) || pb_register_if_asked(heap))
		return NULL;
	if (order->head || order->reserved)
		order->request.alignment = pb_max(order->request.alignment, PB_CHUNK);
	pb_alloc_lock();
	err = pb_limit_promise(heap, order->request.size, settings.limit);
	pb_alloc_unlock();
	if (err)
		return NULL;

	while (make(heap, order, &span) == PIN_IS_GONE)
		;
	if (!span) {
		pb_alloc_lock();
		pb_limit_end_promise(heap, order->request.size);
		pb_alloc_unlock();
	}
	return span;
}
