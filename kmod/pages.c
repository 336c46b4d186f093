// SPDX-License-Identifier: GPL-2.0
/* Regions whose pages we allocate: unmovable, on no LRU list, zeroed, charged to the cgroup. */
#include <linux/file.h>
#include <linux/memcontrol.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>

#include "internal.h"

#define NODE_FLAGS (PINBUF_CREATE_NODE_PREFERRED | PINBUF_CREATE_NODE_STRICT)
#define HARD_TRIES 4

static gfp_t gfp_for(const struct pinbuf_ioc_create *create)
{
	gfp_t gfp = GFP_USER | __GFP_ZERO | __GFP_ACCOUNT | __GFP_NOWARN;

	gfp |= create->flags & PINBUF_CREATE_BELOW_4G ? __GFP_DMA32 : __GFP_HIGHMEM;
	if (create->flags & PINBUF_CREATE_NODE_STRICT)
		gfp |= __GFP_THISNODE;
	return gfp;
}

static struct folio *get_folio(const struct pinbuf_ioc_create *create, gfp_t gfp,
			       unsigned int order)
{
	if (create->flags & NODE_FLAGS)
		return __folio_alloc_node(gfp_for(create) | gfp, order, create->node);
	return folio_alloc(gfp_for(create) | gfp, order);
}

static void add_folio(struct pinbuf_region *region, struct folio *folio)
{
	long i;

	/* A shared futex is known by these two. The folio never enters the page cache. */
	folio->mapping = region->inode->i_mapping;
	folio->index = region->nr_pages;
	__folio_mark_uptodate(folio);

	for (i = 0; i < folio_nr_pages(folio); i++)
		region->pages[region->nr_pages++] = folio_page(folio, i);
}

/* Each of the add_*() functions below tells whether it added all that was asked for. */

static bool add_huge_page(struct pinbuf_region *region, const struct pinbuf_ioc_create *create,
			  gfp_t effort)
{
	struct folio *folio = get_folio(create, effort, PINBUF_HUGE_ORDER);

	if (folio)
		add_folio(region, folio);
	return folio;
}

static bool add_single_pages(struct pinbuf_region *region, const struct pinbuf_ioc_create *create,
			     unsigned long nr_pages)
{
	while (nr_pages--) {
		struct folio *folio = get_folio(create, __GFP_RETRY_MAYFAIL, 0);

		if (!folio)
			return false;
		add_folio(region, folio);
	}
	return true;
}

/* Split from a larger block, so that the part past @nr_pages can be given back. */
static bool add_contiguous_pages(struct pinbuf_region *region,
				 const struct pinbuf_ioc_create *create, unsigned long nr_pages)
{
	gfp_t gfp = gfp_for(create) | __GFP_RETRY_MAYFAIL;
	unsigned int order = order_base_2(nr_pages);
	struct page *block;
	unsigned long i;

	block = create->flags & NODE_FLAGS ? alloc_pages_node(create->node, gfp, order) :
					     alloc_pages(gfp, order);
	if (!block)
		return false;

	split_page(block, order);
	for (i = 0; i < nr_pages; i++)
		add_folio(region, page_folio(block + i));
	for (; i < 1UL << order; i++)
		__free_page(block + i);
	return true;
}

/*
 * A chunk is one huge page's worth, or what remains at the region's end.
 *
 * Where the page cache has filled memory, nothing short of __GFP_RETRY_MAYFAIL finds a huge page.
 * Where memory is fragmented past repair that is slow, so a run of @misses lowers the effort.
 */
static bool add_chunk(struct pinbuf_region *region, const struct pinbuf_ioc_create *create,
		      unsigned long nr_pages, unsigned int *misses)
{
	gfp_t effort = *misses < HARD_TRIES ? __GFP_RETRY_MAYFAIL : __GFP_NORETRY;
	bool whole = nr_pages == PINBUF_HUGE_PAGES;

	if (create->flags & (PINBUF_CREATE_HUGE | PINBUF_CREATE_CONTIGUOUS))
		return whole ? add_huge_page(region, create, __GFP_RETRY_MAYFAIL) :
			       add_contiguous_pages(region, create, nr_pages);

	if (whole && add_huge_page(region, create, effort)) {
		*misses = 0;
		return true;
	}
	++*misses;
	return add_single_pages(region, create, nr_pages);
}

/* __GFP_DMA32 promises nothing on a machine that lacks the zone, or has it higher up. */
static bool lies_below_4g(const struct pinbuf_region *region, unsigned long first)
{
	for (; first < region->nr_pages; first++)
		if (page_to_pfn(region->pages[first]) >= SZ_4G >> PAGE_SHIFT)
			return false;
	return true;
}

static int fill(struct pinbuf_region *region, struct pinbuf_ioc_create *create,
		unsigned long nr_pages)
{
	bool placed = create->flags & ~PINBUF_CREATE_NODE_PREFERRED;
	unsigned int misses = 0;

	while (region->nr_pages < nr_pages) {
		unsigned long first = region->nr_pages;
		unsigned long nr = min(nr_pages - first, PINBUF_HUGE_PAGES);

		if (fatal_signal_pending(current))
			return -EINTR;
		if (!pinbuf_machine_has(nr) || !add_chunk(region, create, nr, &misses))
			return pinbuf_refuse_shortage(&create->refusal, region->nr_pages, nr,
						      placed);
		if (create->flags & PINBUF_CREATE_BELOW_4G && !lies_below_4g(region, first))
			return pinbuf_refuse(&create->refusal, PINBUF_REFUSED_PLACEMENT,
					     pinbuf_bytes(first), 0);
		cond_resched();
	}
	return 0;
}

/* I/O may still use any of the folios, so the reaper decides when each is freed. */
static void release_pages_to_reaper(struct pinbuf_region *region)
{
	unsigned long i = 0;

	while (i < region->nr_pages) {
		struct folio *folio = page_folio(region->pages[i]);

		list_add_tail(&folio->lru, &region->held);
		i += folio_nr_pages(folio);
		cond_resched();
	}
}

static int fill_or_free(struct pinbuf_region *region, struct pinbuf_ioc_create *create,
			unsigned long nr_pages)
{
	struct mem_cgroup *old;
	int err;

	/* Our folios do not hold their cgroup, but the core counts on it when it tries a split. */
	region->memcg = get_mem_cgroup_from_mm(current->mm);
	old = set_active_memcg(region->memcg);
	err = fill(region, create, nr_pages);
	set_active_memcg(old);
	if (!err)
		return 0;

	/* Not left to fput(): copying the refusal out may fault, and memory is full until then. */
	release_pages_to_reaper(region);
	region->nr_pages = 0;
	pinbuf_sweep(region);
	return err;
}

static int check_create(struct pinbuf_ioc_create *create)
{
	u64 max_size = pinbuf_bytes(PINBUF_MAX_PAGES);

	if (!create->size || create->reserved || (create->flags & NODE_FLAGS) == NODE_FLAGS)
		return -EINVAL;
	if (create->alignment & (create->alignment - 1) || create->alignment > ULONG_MAX / 2)
		return -EINVAL;

	if (!(create->flags & NODE_FLAGS)) {
		if (create->node)
			return -EINVAL;
	} else if (create->node >= nr_node_ids || !node_state(create->node, N_MEMORY)) {
		return -ENODEV;
	}

	if (create->flags & PINBUF_CREATE_CONTIGUOUS)
		max_size = PMD_SIZE;
	if (create->size > max_size)
		return pinbuf_refuse(&create->refusal, PINBUF_REFUSED_SIZE, max_size, 0);
	return 0;
}

struct file *pinbuf_create(struct pinbuf_ioc_create *create)
{
	struct pinbuf_region *region;
	unsigned long nr_pages;
	struct file *file;
	int err;

	err = check_create(create);
	if (err)
		return ERR_PTR(err);

	nr_pages = PFN_UP(create->size);
	if (create->flags & PINBUF_CREATE_HUGE)
		nr_pages = round_up(nr_pages, PINBUF_HUGE_PAGES);

	file = pinbuf_region_new(&pinbuf_allocated, create->name);
	if (IS_ERR(file))
		return file;
	region = file->private_data;
	region->flags = create->flags;
	region->alignment = max(region->alignment, create->alignment);

	err = pinbuf_refuse_impossible(&create->refusal, nr_pages);
	if (err)
		goto put_file;
	err = pinbuf_region_reserve(region, nr_pages, &create->refusal);
	if (err)
		goto put_file;
	err = fill_or_free(region, create, nr_pages);
	if (err)
		goto put_file;

	pinbuf_region_publish(region);
	create->size = pinbuf_bytes(nr_pages);
	return file;

put_file:
	fput(file);
	return ERR_PTR(err);
}

const struct pinbuf_kind pinbuf_allocated = {
	.name = "region",
	.live = &pinbuf_stats.regions,
	.mmap = pinbuf_map_region,
	.release = release_pages_to_reaper,
};
