// SPDX-License-Identifier: MIT
/* Making and freeing spans. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <pinbuf/malloc.h>

#include "alloc/debug.h"
#include "alloc/extent.h"
#include "alloc/hook.h"
#include "alloc/limit.h"
#include "alloc/slab.h"
#include "alloc/span.h"
#include "alloc/thread.h"
#include "base/error.h"

static size_t start_words(size_t size)
{
	return (size / PB_PAGE + 63) / 64;
}

static size_t struct_bytes(size_t size)
{
	size_t hints = size / PB_HUGE_SIZE + 1;

	return pb_align_up(sizeof(struct pb_span) + start_words(size) * sizeof(uint64_t) +
				   hints * sizeof(uint32_t),
			   PB_CACHE_LINE);
}

static size_t record_bytes(const struct pb_span *span)
{
	return pb_span_size(span) / PB_PAGE * sizeof(struct pb_slab);
}

size_t pb_span_overhead(const struct pb_span *span)
{
	size_t size = span->dedicated ? 0 : pb_span_size(span);

	return sizeof(struct pb_region) + struct_bytes(size) +
	       size / PB_PAGE * sizeof(struct pb_page) +
	       span->records_used * sizeof(struct pb_slab);
}

static int make_books(struct pb_span *span)
{
	size_t size = pb_span_size(span);
	int err = pb_radix_cover(&pb_pages, span->base, size,
				 PB_LEAF_SPAN / PB_PAGE * sizeof(struct pb_page));

	if (err)
		return err;
	span->hints = (_Atomic(uint32_t) *)&span->starts[start_words(size)];
	span->records = pb_map_books(record_bytes(span));
	if (!span->records)
		return -ENOMEM;
	err = pb_area_add(&span->area, &pb_span_area_ops, span->region);

	/* A reserve is there to spare its users the page faults too. */
	for (size_t at = 0; !err && span->reserved && at < size; at += PB_PAGE)
		pb_store(&pb_page_at(span->base + at)->length, 0);
	return err;
}

/* The descriptors of an empty span are as good as zeroes, so the kernel can have their pages. */
static void drop_descriptors(const struct pb_span *span)
{
	for (char *at = span->base; at < span->end;) {
		size_t size = pb_min((size_t)(span->end - at),
				     PB_LEAF_SPAN - (uintptr_t)at % PB_LEAF_SPAN);
		size_t bytes = size / PB_PAGE * sizeof(struct pb_page);
		char *first = (char *)pb_page_at(at);

		/* With larger system pages, a neighbour's descriptors may share one. */
		if (!((uintptr_t)first % pb_page_size()))
			madvise(first, pb_align_down(bytes, pb_page_size()), MADV_DONTNEED);
		at += size;
	}
}

static void reclaim(struct pb_deferred *deferred)
{
	struct pb_span *span = container_of(deferred, struct pb_span, deferred);

	if (span->records)
		munmap(span->records, record_bytes(span));
	free(span);
}

void pb_span_destroy(struct pb_span *span)
{
	if (!span->dedicated)
		pb_debug_allow(span->base, pb_span_size(span));
	pb_hooks_detach(span);
	if (span->area.ops) {
		drop_descriptors(span);
		pb_area_remove(&span->area);
	}
	pb_region_destroy(span->region);
	pb_grace_defer(&span->deferred, reclaim);
}

static struct pb_span *new_span(struct pinbuf_heap *heap, struct pb_region *region,
				enum pb_span_kind kind)
{
	size_t bytes = struct_bytes(kind == PB_SPAN_DEDICATED ? 0 : region->size);
	struct pb_span *span = aligned_alloc(PB_CACHE_LINE, bytes);

	if (!span) {
		pb_region_destroy(region);
		(void)pb_fail_books();
		return NULL;
	}
	memset(span, 0, bytes);
	span->heap = heap;
	span->region = region;
	span->base = region->base;
	span->end = region->base + region->size;
	span->dedicated = kind == PB_SPAN_DEDICATED;
	span->reserved = kind == PB_SPAN_RESERVED;
	span->visitors = span->reserved;
	pb_list_init(&span->empty_link);
	pb_publish(&region->user, span);
	return span;
}

/* Takes over @region, whose bytes were promised. @needs_pin if only a hook makes it good enough. */
static struct pb_span *join(struct pinbuf_heap *heap, struct pb_region *region,
			    enum pb_span_kind kind, bool needs_pin)
{
	struct pb_span *span = new_span(heap, region, kind);
	struct pb_error error = { 0 };

	if (!span)
		return NULL;
	if ((!span->dedicated && make_books(span)) || pb_hooks_attach_and_lock(span, needs_pin)) {
		pb_error_save(&error);
		pb_span_destroy(span);
		pb_error_restore(&error);
		return NULL;
	}

	pb_limit_charge(span);
	heap->users++;
	pb_list_add_tail(&span->link, &heap->spans);
	if (!span->dedicated) {
		pb_debug_forbid(span->base, pb_span_size(span));
		pb_extent_open_span(span, kind == PB_SPAN_TAKEN);
	}
	pb_alloc_unlock();
	return span;
}

struct pb_span *pb_span_create(struct pinbuf_heap *heap, struct pb_region_request request,
			       enum pb_span_kind kind)
{
	struct pb_span *span = NULL;
	unsigned int hooks_removed;
	struct pb_region *region;

	if (pb_hooks_forbid_growth(heap) || pb_limit_promise(heap, request.size))
		return NULL;
	if (kind != PB_SPAN_DEDICATED)
		request.alignment = pb_max(request.alignment, PB_HUGE_SIZE);

	/* Once more if the hook that was to pin it went away meanwhile. */
	do {
		hooks_removed = heap->hooks_removed;
		request.hook_pins = pb_hooks_pin(heap);
		region = pb_region_create(&request);
		if (region)
			span = join(heap, region, kind, request.hook_pins);
	} while (!span && request.hook_pins && hooks_removed != heap->hooks_removed);

	if (!span)
		pb_limit_break_promise(heap, request.size);
	return span;
}

struct pb_span *pb_span_create_or_trim(struct pinbuf_heap *heap, struct pb_region_request request,
				       enum pb_span_kind kind)
{
	struct pb_span *span = pb_span_create(heap, request, kind);

	if (!span && errno == ENOMEM) {
		pinbuf_trim();
		span = pb_span_create(heap, request, kind);
	}
	if (!span)
		heap->tally.failures++;
	return span;
}

struct pb_span *pb_span_adopt(struct pinbuf_heap *heap, struct pb_region *region)
{
	size_t size = region->size;
	struct pb_span *span;

	if (size > pb_limit_room(heap))
		pinbuf_trim();
	if (pb_hooks_forbid_growth(heap) || pb_limit_promise(heap, size)) {
		pb_region_destroy(region);
		return NULL;
	}
	span = join(heap, region, PB_SPAN_DEDICATED, false);
	if (!span)
		pb_limit_break_promise(heap, size);
	return span;
}
