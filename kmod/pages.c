// SPDX-License-Identifier: GPL-2.0
/* The pages of a region: unmovable, on no LRU list, zeroed, charged to the cgroup. */
#include <linux/sched/signal.h>

#include "internal.h"

#define HARD_TRIES 4

/* How many pages make_room() frees: those that the region still needs, within these bounds. */
#define LEAST_ROOM ((long)PFN_DOWN(SZ_32M))
#define MOST_ROOM ((long)PFN_DOWN(SZ_256M))

static gfp_t gfp_for(const struct pinbuf_region *region)
{
	gfp_t gfp = GFP_USER | __GFP_ZERO | __GFP_ACCOUNT | __GFP_NOWARN;

	gfp |= region->flags & PINBUF_CREATE_BELOW_4G ? __GFP_DMA32 : __GFP_HIGHMEM;
	if (region->flags & PINBUF_CREATE_NODE_STRICT)
		gfp |= __GFP_THISNODE;
	return gfp;
}

static struct folio *get_folio(const struct pinbuf_region *region, gfp_t gfp, unsigned int order)
{
	if (region->flags & PINBUF_NODE_FLAGS)
		return __folio_alloc_node(gfp, order, region->filling.node);
	return folio_alloc(gfp, order);
}

static void put_in(struct pinbuf_region *region, unsigned long index, struct folio *folio)
{
	long i;

	/* A shared futex is known by these two. The folio never enters the page cache. */
	folio->mapping = region->inode->i_mapping;
	folio->index = index;
	__folio_mark_uptodate(folio);

	for (i = 0; i < folio_nr_pages(folio); i++)
		region->pages[index + i] = folio_page(folio, i);
}

/* Each of the add_*() functions below returns how many pages it added, from entry @first on. */

static unsigned long add_huge_page(struct pinbuf_region *region, unsigned long first, gfp_t effort)
{
	struct folio *folio = get_folio(region, gfp_for(region) | effort, PINBUF_HUGE_ORDER);

	if (!folio)
		return 0;
	put_in(region, first, folio);
	return PINBUF_HUGE_PAGES;
}

static unsigned long add_single_pages(struct pinbuf_region *region, unsigned long first,
				      unsigned long nr_pages)
{
	unsigned long i;

	for (i = 0; i < nr_pages; i++) {
		struct folio *folio = get_folio(region, gfp_for(region) | __GFP_RETRY_MAYFAIL, 0);

		if (!folio)
			break;
		put_in(region, first + i, folio);
	}
	return i;
}

/* Split from a larger block, so that the part past @nr_pages can be given back. */
static unsigned long add_contiguous_pages(struct pinbuf_region *region, unsigned long first,
					  unsigned long nr_pages)
{
	gfp_t gfp = gfp_for(region) | __GFP_RETRY_MAYFAIL;
	unsigned int order = order_base_2(nr_pages);
	struct page *block;
	unsigned long i;

	if (region->flags & PINBUF_NODE_FLAGS)
		block = alloc_pages_node(region->filling.node, gfp, order);
	else
		block = alloc_pages(gfp, order);
	if (!block)
		return 0;

	split_page(block, order);
	for (i = 0; i < nr_pages; i++)
		put_in(region, first + i, page_folio(block + i));
	for (; i < 1UL << order; i++)
		__free_page(block + i);
	return nr_pages;
}

/* Whether reclaim has cache to drop in this folio's zone, so that nobody there goes short. */
static bool has_cache_to_spare(struct folio *folio)
{
	long nr_pages = zone_page_state(folio_zone(folio), NR_ZONE_ACTIVE_FILE) +
			zone_page_state(folio_zone(folio), NR_ZONE_INACTIVE_FILE);

	nr_pages -= atomic_long_read(&pinbuf_stats.cache_pages_on[folio_nid(folio)]);
	return nr_pages > LEAST_ROOM && pinbuf_machine_has(0);
}

/*
 * Reclaim stops as soon as compaction has a few free pages to work with. But those are scattered,
 * and a page cache of large folios cannot be moved into them. To take single pages for a moment
 * makes reclaim go on, and when they come back they merge.
 */
static void make_room(const struct pinbuf_region *region)
{
	long nr_left = region->filling.nr_wanted - atomic_long_read(&region->filling.nr_filled);
	long nr_pages = clamp(nr_left, LEAST_ROOM, MOST_ROOM);
	gfp_t gfp = gfp_for(region) & ~(__GFP_ZERO | __GFP_ACCOUNT | __GFP_HIGHMEM);
	struct folio *folio, *next;
	LIST_HEAD(taken);

	/* If a huge page is there for the taking, it was the cgroup that refused. */
	folio = get_folio(region, gfp & ~__GFP_RECLAIM, PINBUF_HUGE_ORDER);
	if (folio) {
		folio_put(folio);
		return;
	}

	do {
		/* Movable, or each block that they touch would be set aside for the kernel. */
		folio = get_folio(region, gfp | __GFP_MOVABLE | __GFP_RETRY_MAYFAIL, 0);
		if (folio)
			list_add(&folio->lru, &taken);
		cond_resched();
	} while (folio && --nr_pages && !fatal_signal_pending(current) &&
		 has_cache_to_spare(folio));

	list_for_each_entry_safe(folio, next, &taken, lru) {
		list_del(&folio->lru);
		folio_put(folio);
	}
}

static unsigned long try_hard_for_huge_page(struct pinbuf_region *region, unsigned long first)
{
	struct mutex *making_room = &region->filling.making_room;

	if (add_huge_page(region, first, __GFP_RETRY_MAYFAIL))
		return PINBUF_HUGE_PAGES;

	/* One filler does it for all that missed together. */
	if (mutex_trylock(making_room))
		make_room(region);
	else if (mutex_lock_killable(making_room))
		return 0;
	mutex_unlock(making_room);
	return add_huge_page(region, first, __GFP_RETRY_MAYFAIL);
}

/*
 * A chunk is one huge page's worth, or what remains at the region's end.
 *
 * Where memory is fragmented past repair, to try hard is slow, so a run of misses lowers the effort
 * to that of MADV_COLLAPSE. With __GFP_NORETRY, newer kernels would not compact at all.
 */
unsigned long pinbuf_add_chunk(struct pinbuf_region *region, unsigned long first,
			       unsigned long nr_pages)
{
	atomic_t *misses = &region->filling.misses;
	bool whole = nr_pages == PINBUF_HUGE_PAGES;

	if (region->flags & (PINBUF_CREATE_HUGE | PINBUF_CREATE_CONTIGUOUS))
		return whole ? try_hard_for_huge_page(region, first) :
			       add_contiguous_pages(region, first, nr_pages);

	if (whole && (atomic_read(misses) < HARD_TRIES ? try_hard_for_huge_page(region, first) :
							 add_huge_page(region, first, 0))) {
		atomic_set(misses, 0);
		return nr_pages;
	}
	atomic_inc(misses);
	return add_single_pages(region, first, nr_pages);
}

/* I/O may still use any of the folios, so the reaper decides when each is freed. */
void pinbuf_release_pages(struct pinbuf_region *region)
{
	unsigned long i = 0;

	while (region->pages && i < region->filling.nr_wanted) {
		struct folio *folio = region->pages[i] ? page_folio(region->pages[i]) : NULL;

		if (folio) {
			list_add_tail(&folio->lru, &region->held);
			i += folio_nr_pages(folio);
		} else {
			/* Each chunk is filled from its start. */
			i = round_up(i + 1, PINBUF_HUGE_PAGES);
		}
		cond_resched();
	}
	kvfree(region->pages);
	region->pages = NULL;
}
