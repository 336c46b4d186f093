/* SPDX-License-Identifier: MIT */
/* A heap, and its spans: the regions that it holds, each with its metadata. */
#ifndef PB_ALLOC_HEAP_HEAP_H
#define PB_ALLOC_HEAP_HEAP_H

#include <pinbuf/heap.h>
#include <pinbuf/stats.h>

#include "alloc/pages/pages.h"
#include "alloc/sync/thread.h"
#include "base/error.h"

/* Locks, outermost first: the allocator lock or a section; a scratch's or an arena's; a zone's. */

#define PB_MAX_BLOCK ((size_t)(SIZE_MAX > UINT32_MAX ? 512ULL << 30 : 1ULL << 30))
#define PB_ARENAS 32

enum {
	PB_PRIVATE_HEAP,
	PB_SHARED_HEAP,
	PB_DEFAULT_HEAPS,
	PB_MAX_HEAPS = PB_DEFAULT_HEAPS + 1000,
};

_Static_assert(PB_MAX_HEAPS <= PB_NO_CACHE && PB_NO_CACHE < PB_CACHE_SLOTS, "ids name caches");

/* The slabs with room, of the threads that share an arena. It keeps their metadata on one core. */
struct pb_arena {
	_Alignas(PB_CACHE_LINE) struct pb_lock lock; /* also guards its slabs that are full */
	struct pb_list partial[PB_CLASSES + 1];
};

/* The kinds of empty span. To release one kind is to release those before it too. */
enum pb_release {
	PB_RELEASE_DUE, /* closed ones; and it releases idle ones past the limit */
	PB_RELEASE_IDLE,
	PB_RELEASE_RESERVED,
};

/*
 * Some of a heap's spans, with their free tracts. A thread takes from the zone of its number, and
 * turns to the others only where the heap would have to grow.
 */
struct pb_zone {
	_Alignas(PB_CACHE_LINE) struct pb_lock lock; /* guards the rest, and the spans' pages */
	unsigned int number;
	size_t taken_pages; /* out of the bins: live, cached or in slabs */
	size_t used_bytes,
		idle_bytes; /* in the open spans that are not reserved: with blocks, without */
	size_t idle_bound; /* the most idle bytes of late */
	size_t drain_debt; /* the tracts to hand out before another drain has been paid for */
	uint64_t turnover; /* the pages that it has handed out */
	struct pb_list empty[PB_RELEASE_RESERVED + 1]; /* oldest first */
	struct pb_bins bins;
};

/* Sums that threads add their own counts to from time to time. */
struct pb_totals {
	_Alignas(PB_CACHE_LINE) _Atomic(int64_t) live;
	_Atomic(int64_t) peak_live;
	_Atomic(uint64_t) allocations, frees, failures;
};

/* Under the allocator lock. */
struct pb_holdings {
	uint64_t held, peak_held;
	uint64_t promised; /* to regions that are being made */
};

/* The last refusal of a region, and what the process knows of its cause. */
struct pb_refusal {
	size_t count; /* since the heap last got one, or its hooks changed */
	size_t size;
	int64_t until;
	struct pb_error error;
	struct pb_conditions {
		uint64_t held, limit, lockable, backend, require;
	} conditions;
};

/* Never freed, only reused, so a late look at a destroyed heap does no harm. */
struct pinbuf_heap {
	unsigned int id;
	struct pb_region_style style;
	uint64_t limit;
	size_t max_region;
	uint64_t idle_limit; /* 0 follows the setting */

	atomic_bool unsettled; /* pb_settle() has work to do */
	atomic_bool sparse; /* and that is to drain it */
	atomic_bool registered; /* PINBUF_REGISTER has been seen to */
	atomic_bool stopgap; /* its last region was one */
	atomic_bool has_headroom; /* some block may have room to grow, which a trim can cut */
	atomic_uint chances; /* tells a thread that found no room whether to look again */
	atomic_size_t pinning_hooks;
	atomic_uint caches; /* the threads that have one */
	atomic_size_t
		sweep_credit; /* the caches and regions made since idle caches were looked for */
	atomic_size_t idle_bound; /* the sum of the zones', which they seldom have to change */

	/* Changed under the allocator lock. */
	atomic_size_t open_bytes; /* in spans that are allocated from */
	atomic_size_t reserved_bytes, aside_units; /* of those */
	atomic_size_t
		regrown_bytes; /* were shed and needed again, so they add to the default idle limit */

	/* Under the allocator lock. */
	size_t users; /* its owner and each span; 0 if the struct is spare */
	bool destroyed;
	bool growing; /* a thread is getting a region with room for others */
	unsigned int reserving; /* in the background */
	uint64_t hooks_added;
	size_t shed_bytes; /* given back for the idle limit */
	uint64_t earlier_turnover; /* its bytes handed out when it last grew after shedding */
	_Atomic(size_t) grown_since_fork;
	struct pb_holdings holdings;
	struct pb_refusal refusal;
	struct pb_list spans; /* oldest first */
	struct pb_list hooks;

	atomic_uint zone_count; /* there are none from here on */
	_Atomic(struct pb_zone *) zones[PB_THREAD_NUMBERS]; /* made at need, and kept */
	struct pb_zone first_zone;

	struct pb_totals totals;
	struct pb_arena arenas[PB_ARENAS]; /* pb_arena_count of them are used */
};

struct pb_span {
	struct pb_pages pages; /* zeroes for a dedicated span: one buffer's own, never cut up */
	struct pinbuf_heap *heap;
	struct pb_region *region;
	_Atomic(struct pb_zone *) zone; /* changes under the locks of both */
	bool has_holes; /* in a child, which was not to see all of it */
	bool in_place; /* it stands for a range of pinbuf_pin(), and only hooks know of it */
	struct pb_span *made_before; /* for the same reserve, while that is being made */
	struct pb_bequest *bequests; /* lifelines that last as long as the region is mapped */
	struct pb_deferred deferred;
	struct pb_lock pin_lock; /* orders changes to the next with those of guarantee */
	atomic_size_t pinning_hooks;

	/* Under the allocator lock. */
	struct pb_list link;
	size_t charged;
	bool unpinned; /* by pinbuf_unpin_region(): no hook may have it */
	uint64_t hooks_seen; /* the heap's hooks_added when it was listed */
	unsigned int visitors; /* users' functions are being called on it, so it must stay */
	_Atomic(struct pb_binding *) bindings; /* published for readers */

	/* Under its zone's lock. */
	bool reserved;
	size_t strays; /* the tracts in a row that other zones have taken */
	size_t *sum; /* the zone's sum that counts it, if any */
	struct pb_list empty_link;
};

/* Entries are added under the allocator lock, and the count publishes them. */
extern struct pinbuf_heap *pb_heaps[PB_MAX_HEAPS];
extern atomic_uint pb_heap_count;
extern unsigned int pb_arena_count;

/* Spare structs too, which have no spans. */
#define pb_for_each_heap(heap) \
	for (unsigned int id_ = 0; id_ < pb_heap_count && ((heap) = pb_heaps[id_]); id_++)

/* The first zone from *@number on, which it steps past; or NULL. */
static inline struct pb_zone *pb_next_zone(struct pinbuf_heap *heap, unsigned int *number)
{
	struct pb_zone *zone = NULL;

	while (!zone && *number < heap->zone_count)
		zone = heap->zones[(*number)++];
	return zone;
}

#define pb_for_each_zone(zone, heap) \
	for (unsigned int number_ = 0; ((zone) = pb_next_zone(heap, &number_));)

/* The zone for a thread, which may be NULL. If that cannot be made, the first serves. */
struct pb_zone *pb_zone_for(struct pinbuf_heap *heap, const struct pb_thread *thread);

static inline size_t pb_span_size(const struct pb_span *span)
{
	return span->pages.count * PB_PAGE;
}

/* Whether a forked child shares its blocks. */
static inline bool pb_heap_is_inherited(const struct pinbuf_heap *heap)
{
	return heap->style.memory == PINBUF_MEMORY_SHARED &&
	       !(heap->style.flags & PINBUF_REGION_NO_INHERIT);
}

static inline struct pb_span *pb_span_of(const struct pb_tract *tract)
{
	return container_of(tract->pages, struct pb_span, pages);
}

/* For an address in a block that the caller has. */
static inline struct pb_span *pb_span_at(const void *ptr)
{
	return container_of(pb_area_at(ptr), struct pb_span, pages.area);
}

/* These need the threads paused. */

/* Reads one heap, or all if @heap is NULL. */
void pb_stats_read(struct pinbuf_heap *heap, struct pinbuf_stats *stats);

/* The first rule that the metadata breaks, or NULL. */
const char *pb_broken_invariant(void);

#ifdef PINBUF_CHECK_HEAP
#define pb_check_heaps() (pb_broken_invariant() ? __builtin_trap() : (void)0)
#else
#define pb_check_heaps() ((void)0)
#endif

#endif
