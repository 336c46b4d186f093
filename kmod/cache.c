// SPDX-License-Identifier: GPL-2.0
/*
 * The folios that read-only pins hold. Many processes pin one file, so each user is charged for a
 * folio once. And the kernel takes pinned page cache for memory that it could free, so we count it.
 */
#include <linux/memcontrol.h>
#include <linux/mm_inline.h>
#include <linux/slab.h>
#include <linux/xarray.h>

#include "internal.h"

/* The caps bound what is allocated here. A cgroup could keep it waiting, with the lock held. */
#define CACHE_GFP (PINBUF_GFP & ~__GFP_ACCOUNT)

/* Further pins cost their user nothing, and each takes a bite out of the folio's refcount. */
#define MAX_PINS 4096

/* The pinned page cache that is charged to one cgroup itself. */
struct tally {
	struct list_head link;
	struct mem_cgroup *memcg;
	unsigned long nr_pages;
};

/* One user's pins of one folio. The holds on a folio have the same @tally: NULL if it is no cache. */
struct hold {
	struct hold *next;
	struct tally *tally;
	kuid_t uid;
	unsigned int nr_pins;
};

/* Guards all holds and tallies. */
static DEFINE_MUTEX(cache_lock);
static DEFINE_XARRAY(holds); /* by frame number: the first hold on that folio */
static LIST_HEAD(tallies);

#ifdef CONFIG_MEMCG
static struct mem_cgroup *get_memcg_of(struct folio *folio)
{
	struct mem_cgroup *memcg;

	rcu_read_lock();
	do
		memcg = folio_memcg(folio);
	while (memcg && !css_tryget(&memcg->css));
	rcu_read_unlock();
	return memcg;
}

/* The pinned page cache of a cgroup and those below it. */
unsigned long pinbuf_cache_pages_in(struct mem_cgroup *memcg)
{
	unsigned long nr_pages = 0;
	struct tally *tally;

	mutex_lock(&cache_lock);
	list_for_each_entry(tally, &tallies, link)
		if (tally->memcg && mem_cgroup_is_descendant(tally->memcg, memcg))
			nr_pages += tally->nr_pages;
	mutex_unlock(&cache_lock);
	return nr_pages;
}

int pinbuf_cache_read(struct pinbuf_ioc_device_info *info)
{
	struct mem_cgroup *own = get_mem_cgroup_from_mm(current->mm), *memcg = own;

	while (memcg && cgroup_ino(memcg->css.cgroup) != info->cgroup)
		memcg = parent_mem_cgroup(memcg);
	if (memcg)
		info->cgroup_cache_bytes = pinbuf_bytes(pinbuf_cache_pages_in(memcg));
	mem_cgroup_put(own);
	return memcg ? 0 : -ENOENT;
}
#else
static struct mem_cgroup *get_memcg_of(struct folio *folio)
{
	return NULL;
}

int pinbuf_cache_read(struct pinbuf_ioc_device_info *info)
{
	return -ENOENT;
}
#endif

static struct tally *tally_for(struct folio *folio)
{
	struct mem_cgroup *memcg = get_memcg_of(folio);
	struct tally *tally;

	list_for_each_entry(tally, &tallies, link) {
		if (tally->memcg == memcg) {
			mem_cgroup_put(memcg);
			return tally;
		}
	}

	tally = kzalloc(sizeof(*tally), CACHE_GFP);
	if (!tally) {
		mem_cgroup_put(memcg);
		return NULL;
	}
	tally->memcg = memcg;
	list_add(&tally->link, &tallies);
	return tally;
}

/* Counts a folio in or, with a @sign of -1, out. */
static void count(struct tally *tally, struct folio *folio, long sign)
{
	long nr_pages = sign * (long)folio_nr_pages(folio);

	atomic_long_add(nr_pages, tally ? &pinbuf_stats.cache_pages : &pinbuf_stats.pinned_pages);
	if (!tally)
		return;

	atomic_long_add(nr_pages, &pinbuf_stats.cache_pages_on[folio_nid(folio)]);
	tally->nr_pages += nr_pages;
	if (!tally->nr_pages) {
		list_del(&tally->link);
		mem_cgroup_put(tally->memcg);
		kfree(tally);
	}
}

static int add_first_hold(struct folio *folio, struct hold *hold)
{
	int err;

	if (folio_is_file_lru(folio) && !folio_test_hugetlb(folio)) {
		hold->tally = tally_for(folio);
		if (!hold->tally)
			return -ENOMEM;
	}

	count(hold->tally, folio, 1);
	err = xa_insert(&holds, folio_pfn(folio), hold, CACHE_GFP);
	if (err)
		count(hold->tally, folio, -1);
	return err;
}

static int add_hold(struct folio *folio, kuid_t uid)
{
	struct hold *first = xa_load(&holds, folio_pfn(folio));
	struct hold *hold = kmalloc(sizeof(*hold), CACHE_GFP);
	int err = 0;

	if (!hold)
		return -ENOMEM;
	*hold = (struct hold){ .uid = uid, .nr_pins = 1 };

	if (first) {
		hold->tally = first->tally;
		hold->next = first->next;
		first->next = hold;
	} else {
		err = add_first_hold(folio, hold);
	}
	if (err)
		kfree(hold);
	return err;
}

/* Returns -ENOENT if the user has no hold on the folio. */
static int join_hold(struct folio *folio, kuid_t uid)
{
	struct hold *hold = xa_load(&holds, folio_pfn(folio));

	while (hold && !uid_eq(hold->uid, uid))
		hold = hold->next;
	if (!hold)
		return -ENOENT;
	if (hold->nr_pins == MAX_PINS)
		return -EMLINK;
	hold->nr_pins++;
	return 0;
}

/* Notes one more pin of a folio. If it is the user's first, the region is charged for it. */
int pinbuf_cache_hold(struct pinbuf_region *region, struct folio *folio,
		      struct pinbuf_ioc_refusal *refusal)
{
	bool is_new;
	int err;

	mutex_lock(&cache_lock);
	err = join_hold(folio, region->uid);
	mutex_unlock(&cache_lock);
	if (err != -ENOENT)
		return err;

	/* Without the lock, as it may wait. So another pin may get there first. */
	err = pinbuf_charge(region, folio_nr_pages(folio), refusal);
	if (err)
		return err;

	mutex_lock(&cache_lock);
	err = join_hold(folio, region->uid);
	is_new = err == -ENOENT;
	if (is_new)
		err = add_hold(folio, region->uid);
	mutex_unlock(&cache_lock);

	if (err || !is_new)
		pinbuf_uncharge(region, folio_nr_pages(folio));
	return err;
}

/* Returns how many pages the user need no longer be charged for. */
unsigned long pinbuf_cache_drop(const struct pinbuf_region *region, struct folio *folio)
{
	struct hold *hold, *previous = NULL;
	unsigned long nr_pages = 0;

	mutex_lock(&cache_lock);
	hold = xa_load(&holds, folio_pfn(folio));
	for (; !uid_eq(hold->uid, region->uid); hold = hold->next)
		previous = hold;

	if (!--hold->nr_pins) {
		nr_pages = folio_nr_pages(folio);
		if (previous)
			previous->next = hold->next;
		else
			xa_store(&holds, folio_pfn(folio), hold->next, CACHE_GFP);
		if (!previous && !hold->next)
			count(hold->tally, folio, -1);
		kfree(hold);
	}
	mutex_unlock(&cache_lock);
	return nr_pages;
}
