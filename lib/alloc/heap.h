/* SPDX-License-Identifier: MIT */
/* A heap, and its spans: the regions that it holds, with their books. */
#ifndef PB_ALLOC_HEAP_H
#define PB_ALLOC_HEAP_H

#include <pinbuf/heap.h>

#include "alloc/page.h"
#include "base/list.h"
#include "base/lock.h"
#include "registry/registry.h"

/*
 * Locks, outermost first: the allocator lock or a thread's section (thread.h), a scratch or arena
 * lock, a heap's lock. The inner ones are taken only under one of the first two, so pausing the
 * threads frees them all.
 */

#define PB_MAX_BLOCK ((size_t)(SIZE_MAX > UINT32_MAX ? 512ULL << 30 : 1ULL << 30))

enum {
	PB_PRIVATE_HEAP,
	PB_SHARED_HEAP,
	PB_DEFAULT_HEAPS,
	PB_MAX_HEAPS = PB_DEFAULT_HEAPS + 1000,
	PB_NO_CACHE = PB_MAX_HEAPS, /* a cache that no thread has */
};

#define PB_ARENAS 8
#define PB_BINS 768

/* The slabs with room, of the threads that share an arena. It keeps their books on one core. */
struct pb_arena {
	_Alignas(PB_CACHE_LINE) struct pb_lock lock;
	struct pb_list partial[PB_CLASSES + 1];
};

/* Sums that threads add their own counts to from time to time. */
struct pb_tally {
	_Alignas(PB_CACHE_LINE) _Atomic(int64_t) live;
	_Atomic(int64_t) peak_live;
	_Atomic(uint64_t) allocations, frees, failures;
};

/* Under the allocator lock. */
struct pb_holdings {
	uint64_t held, peak_held;
	uint64_t promised; /* to regions that are being made */
};

/* Never freed, only reused, so a late look at a destroyed heap does no harm. */
struct pinbuf_heap {
	unsigned int id;
	struct pb_region_style style;
	uint64_t limit;
	size_t max_region;
	uint64_t idle_limit; /* 0 follows the setting */

	atomic_bool unsettled; /* it may have spans to release */
	atomic_bool growing; /* a thread is getting a region that others can share */
	atomic_uint reserving; /* in the background */
	atomic_uint hooks_removed;
	atomic_uint caches; /* the threads that have one */

	/* Under the allocator lock. */
	size_t users; /* its owner and each span; 0 if the struct is spare */
	bool destroyed;
	struct pb_holdings holdings;
	struct pb_list spans;
	struct pb_list hooks;

	/* Guards what follows, the free extents' descriptors, and each span's use. */
	_Alignas(PB_CACHE_LINE) struct pb_lock lock;
	uint32_t used_words; /* a bit for each word of used_bins that is not 0 */
	atomic_size_t used_pages; /* out of the bins: live, cached or in slabs */
	uint64_t used_bins[PB_BINS / 64];
	char *bins[PB_BINS];
	size_t open_bytes; /* in spans that are allocated from */
	size_t idle_bytes; /* in those of them that are empty and not reserved */
	struct pb_list idle; /* those spans, oldest first */
	struct pb_list dead; /* retired and empty */

	struct pb_tally tally;
	struct pb_arena arenas[PB_ARENAS];
};

struct pb_span {
	struct pb_area area;
	struct pinbuf_heap *heap;
	struct pb_region *region;
	char *base, *end;
	bool dedicated; /* one buffer's own: it is not cut up, and has no area */
	_Atomic(uint32_t)
		*hints; /* for each 2 MiB, the page where a lookup last found its extent */
	struct pb_deferred deferred;

	/* Under the allocator lock. */
	struct pb_list link;
	size_t charged;
	unsigned int visitors; /* users' functions are being called on it, so it must stay */
	_Atomic(struct pb_binding *) bindings; /* published for readers */

	/* Under the heap's lock. */
	_Alignas(PB_CACHE_LINE) size_t used_pages;
	bool reserved;
	atomic_bool retired; /* nothing more is allocated from it */
	struct pb_list empty_link;
	struct pb_slab *records; /* room for the most slabs that it can have */
	size_t records_used;
	struct pb_slab *spare_record;
	_Atomic(uint64_t) starts[]; /* a bit for each page where an extent in use starts */
};

/* Under the allocator lock. The entries up to pb_heap_count are set. */
extern struct pinbuf_heap *pb_heaps[PB_MAX_HEAPS];
extern unsigned int pb_heap_count;
extern struct pb_holdings pb_holdings;

/* For an address in a block that the caller has. */
static inline struct pb_span *pb_span_at(const void *ptr)
{
	return container_of(pb_area_at(ptr), struct pb_span, area);
}

static inline size_t pb_span_size(const struct pb_span *span)
{
	return (size_t)(span->end - span->base);
}

/* Drops a user. Needs the allocator lock. */
void pb_heap_put(struct pinbuf_heap *heap);

/* The heap with this id, or NULL past the last. For loops that cannot hold the lock throughout. */
struct pinbuf_heap *pb_heap_by_id(unsigned int id);

#endif
