// SPDX-License-Identifier: GPL-2.0
/* Saying no, and saying which limit was the reason. */
#include <linux/cpuset.h>
#include <linux/memcontrol.h>
#include <linux/mempolicy.h>
#include <linux/swap.h>

#include "internal.h"

/* A cgroup's limit and use, in pages. */
struct cgroup_room {
	unsigned long max;
	unsigned long used;
};

/* Fills in the refusal, and returns the error that goes with it. */
int pinbuf_refuse(struct pinbuf_ioc_refusal *refusal, enum pinbuf_ioc_limit limit, u64 value,
		  u64 used)
{
	*refusal = (struct pinbuf_ioc_refusal){ .limit = limit, .value = value, .used = used };
	atomic_long_inc(&pinbuf_stats.refusals);

	if (limit == PINBUF_REFUSED_TOTAL || limit == PINBUF_REFUSED_USER)
		return -EDQUOT;
	return limit == PINBUF_REFUSED_SIZE ? -EFBIG : -ENOMEM;
}

/*
 * Finds a cgroup, the one being charged or one above it, whose limit is less than @nr_pages on top
 * of its pinned page cache; or, if @beside_use, on top of all that it uses now.
 */
static bool cgroup_lacks(unsigned long nr_pages, bool beside_use, struct cgroup_room *room)
{
	bool found = false;
#ifdef CONFIG_MEMCG
	struct mem_cgroup *own = get_mem_cgroup_from_mm(NULL), *memcg;

	for (memcg = own; memcg && !found; memcg = parent_mem_cgroup(memcg)) {
		room->max = READ_ONCE(memcg->memory.max);
		room->used = page_counter_read(&memcg->memory);
		/* The first test spares most cgroups the lock behind the second. */
		found = room->max < nr_pages + room->used &&
			(beside_use || room->max < nr_pages + pinbuf_cache_pages_in(memcg));
	}
	mem_cgroup_put(own);
#endif
	return found;
}

static u64 bytes_without(unsigned long nr_used, unsigned long nr_taken)
{
	return pinbuf_bytes(nr_used - min(nr_used, nr_taken));
}

static int refuse_cgroup(struct pinbuf_ioc_refusal *refusal, const struct cgroup_room *room,
			 unsigned long nr_taken)
{
	return pinbuf_refuse(refusal, PINBUF_REFUSED_CGROUP, pinbuf_bytes(room->max),
			     bytes_without(room->used, nr_taken));
}

/* A sum over ZONE_MOVABLE, which neither we nor the kernel's own allocations can use. */
static long movable_pages(enum zone_stat_item item)
{
	long nr_pages = 0;
	int node;

	for_each_node_state(node, N_MEMORY)
		nr_pages += zone_page_state(&NODE_DATA(node)->node_zones[ZONE_MOVABLE], item);
	return nr_pages;
}

/* What is locked as well as pinned has left these lists. */
static long pinned_cache_pages(void)
{
	return min_t(long, atomic_long_read(&pinbuf_stats.cache_pages),
		     global_node_page_state(NR_ACTIVE_FILE) +
			     global_node_page_state(NR_INACTIVE_FILE));
}

/* Free or in a cache, and of use to us. */
static long available_pages(void)
{
	long nr_useless = movable_pages(NR_FREE_PAGES) + movable_pages(NR_ZONE_ACTIVE_FILE) +
			  movable_pages(NR_ZONE_INACTIVE_FILE) +
			  global_zone_page_state(NR_FREE_CMA_PAGES) + pinned_cache_pages();

	return max(si_mem_available() - nr_useless, 0L);
}

/*
 * What swapping could add to that. Pinned pages stay on the lists, but never leave. Nor does the
 * swap cache count: once swap is full, reclaim no longer looks at it.
 */
static long swappable_pages(void)
{
	long nr_pages = global_node_page_state(NR_ACTIVE_ANON) +
			global_node_page_state(NR_INACTIVE_ANON) -
			movable_pages(NR_ZONE_ACTIVE_ANON) - movable_pages(NR_ZONE_INACTIVE_ANON) -
			atomic_long_read(&pinbuf_stats.pinned_pages);

	return min(max(nr_pages, 0L), get_nr_swap_pages());
}

int pinbuf_refuse_machine(struct pinbuf_ioc_refusal *refusal, unsigned long nr_taken)
{
	return pinbuf_refuse(refusal, PINBUF_REFUSED_MEMORY, pinbuf_bytes(totalram_pages()),
			     bytes_without(totalram_pages(), available_pages() + nr_taken));
}

/*
 * The allocator would hand us every page down to its last reserve. We would then fail politely,
 * but some other task's next allocation would call the OOM killer, which cannot see our pages.
 * So stop early, with a margin: the estimate counts caches that turn out not to shrink.
 */
bool pinbuf_machine_has(unsigned long nr_pages)
{
	long margin = clamp_t(long, totalram_pages() / 32, PFN_DOWN(SZ_32M), PFN_DOWN(SZ_256M));

	return available_pages() + swappable_pages() >= (long)nr_pages + margin;
}

/* Refuses at once what no amount of reclaim could make room for. */
int pinbuf_refuse_impossible(struct pinbuf_ioc_refusal *refusal, unsigned long nr_pages)
{
	struct cgroup_room room;

	if (cgroup_lacks(nr_pages, false, &room))
		return refuse_cgroup(refusal, &room, 0);
	return nr_pages > totalram_pages() ? pinbuf_refuse_machine(refusal, 0) : 0;
}

/* Whether a memory policy or a cpuset keeps the caller to some nodes. */
static bool is_bound(void)
{
#ifdef CONFIG_NUMA
	if (current->mempolicy && current->mempolicy->mode == MPOL_BIND &&
	    !nodes_subset(node_states[N_MEMORY], current->mempolicy->nodes))
		return true;
#endif
	return !nodes_subset(node_states[N_MEMORY], cpuset_current_mems_allowed);
}

/*
 * Works out why @nr_failed pages could not be had, while the request still holds @nr_taken: the
 * allocator does not tell. @placed says that not just any pages would have done.
 */
int pinbuf_refuse_shortage(struct pinbuf_ioc_refusal *refusal, unsigned long nr_taken,
			   unsigned long nr_failed, bool placed)
{
	struct cgroup_room room;

	if (!pinbuf_machine_has(nr_failed))
		return pinbuf_refuse_machine(refusal, nr_taken);
	if (cgroup_lacks(roundup_pow_of_two(nr_failed), true, &room))
		return refuse_cgroup(refusal, &room, nr_taken);
	if (placed || is_bound())
		return pinbuf_refuse(refusal, PINBUF_REFUSED_PLACEMENT, pinbuf_bytes(nr_taken), 0);
	return pinbuf_refuse_machine(refusal, nr_taken);
}
