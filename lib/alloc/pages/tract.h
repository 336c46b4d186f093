/* SPDX-License-Identifier: MIT */
/*
 * Tracts: runs of whole pages within one region, best fit from a set of bins, merged when freed.
 * Nothing here locks: the caller guards the bins, and with them all the pages that they serve.
 */
#ifndef PB_ALLOC_PAGES_TRACT_H
#define PB_ALLOC_PAGES_TRACT_H

#include "alloc/pages/page.h"
#include "registry/registry.h"

#define PB_BINS 768
#define PB_UNIT_PAGES (PB_CHUNK / PB_PAGE)

enum pb_tract_status {
	PB_TRACT_FREE, /* in a bin */
	PB_TRACT_TAKEN,
	PB_TRACT_ASIDE, /* free, but closed or in a unit that is set aside */
};

struct pb_tract {
	_Alignas(PB_RECORD_ALIGNMENT) struct pb_state state; /* of its block, if it is one */
	_Atomic(char *) base;
	_Atomic(uint32_t) length; /* in pages */
	uint8_t status;
	struct pb_pages *pages;
	struct pb_tract *before, *after; /* its neighbours in the region */
	struct pb_tract *prev, *next; /* in a bin; next also chains cached and spare ones */
};

/* Zeroes are an empty set. */
struct pb_bins {
	_Atomic(uint32_t) used_words; /* a bit for each word of used_bins that is not 0 */
	_Atomic(uint64_t) used_bins[PB_BINS / 64];
	struct pb_tract *first[PB_BINS];
};

/* 2 MiB of a region. Unless this is zeroes, it is set aside for the forks between two times. */
struct pb_unit {
	uint64_t first, last;
};

/* One region's pages. A record keeps its type for as long as they last, for stale readers. */
struct pb_pages {
	struct pb_bins *bins; /* NULL once they are closed */
	size_t taken;
	size_t aside; /* the units that are set aside; a taken tract lies in those or in others */
	struct pb_tract *tracts, *spare_tract; /* the first is always at the region's start */
	_Atomic(uint64_t) *starts; /* a bit for each page where a taken tract starts */
	char *base;
	unsigned int cache; /* for the entries */
	bool open; /* whether there are bins, for those who lack the lock under which they move */
	size_t count, tracts_made, slabs_made;
	struct pb_slab *slabs, *spare_slab;
	_Atomic(uint32_t) *hints; /* for each chunk, the page where a lookup last found its tract */
	struct pb_unit *units;
	struct pb_area area;
};

/* The bin of free tracts of this length. Lengths within 1/32 of each other share one. */
static inline size_t pb_bin_of(size_t length)
{
	unsigned int shift = pb_log2(length | 32) - 5;

	return (size_t)shift * 32 + (length >> shift);
}

static inline size_t pb_unit_count(const struct pb_pages *pages)
{
	return (pages->count + PB_UNIT_PAGES - 1) / PB_UNIT_PAGES;
}

static inline size_t pb_tract_page(const struct pb_tract *tract)
{
	return (size_t)(pb_load(&tract->base) - tract->pages->base) / PB_PAGE;
}

/* Whether new blocks may be made where it starts. */
static inline bool pb_tract_is_open(const struct pb_tract *tract)
{
	const struct pb_pages *pages = tract->pages;

	return pages->open &&
	       (likely(!pages->aside) || !pages->units[pb_tract_page(tract) / PB_UNIT_PAGES].last);
}

/* Makes all of @pages one free tract in @bins, and returns it. */
struct pb_tract *pb_tracts_open(struct pb_pages *pages, struct pb_bins *bins);
/* Moves the free tracts to other bins, or closes the pages if that is NULL. */
void pb_tracts_move(struct pb_pages *pages, struct pb_bins *bins);
/* After a change to the units, leaves in the bins just the free pages of the open ones. */
void pb_tracts_sort(struct pb_pages *pages);

/* The first bin that may have a tract of @length, or PB_BINS. This one needs no guard. */
size_t pb_bins_peek(const struct pb_bins *bins, size_t length);

/* A free tract that fits, or NULL. It tries at most @patience of them in each bin. */
struct pb_tract *pb_tract_find(const struct pb_bins *bins, size_t length, size_t alignment,
			       size_t patience);
/* Cuts an aligned tract of at most @length from a free one, and marks it as one block. */
struct pb_tract *pb_tract_take(struct pb_tract *tract, size_t length, size_t alignment);
void pb_tract_give(struct pb_tract *tract);
/* Changes the length without moving. Shrinking always works. */
bool pb_tract_resize(struct pb_tract *tract, size_t length);

/* Makes the entry of a taken tract say that it is one block, which @cache may have. */
static inline void pb_tract_mark(struct pb_tract *tract, unsigned int cache)
{
	pb_set_entries(pb_load(&tract->base), 1, pb_entry(tract, PB_USE_BLOCK, NULL, cache));
}

#endif
