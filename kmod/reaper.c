// SPDX-License-Identifier: GPL-2.0
/*
 * The end of a region. io_uring, RDMA and pipes hold folios and not our file, and nothing tells us
 * when they let go. To uncharge such folios would lift the caps, so they linger and we look again.
 */
#include <linux/pagemap.h>
#include <linux/workqueue.h>

#include "internal.h"

#define REAP_INTERVAL (HZ / 4)
/* An io_uring lets go soon after its process has ended. What is held for longer is in use. */
#define TEARDOWN_TIME HZ

static void reap(struct work_struct *work);

static DECLARE_DELAYED_WORK(reaper, reap);

/* Guards the list, @teardown_deadline, and @held and @nr_charged of the regions on it. */
static DEFINE_MUTEX(lingering_lock);
static LIST_HEAD(lingering);
static u64 teardown_deadline;

/* Frees the folios that are ours alone, and leaves the region charged for the others. */
void pinbuf_sweep(struct pinbuf_region *region)
{
	struct folio *folio, *next;
	unsigned long nr_held = 0;

	list_for_each_entry_safe(folio, next, &region->held, lru) {
		if (folio_ref_count(folio) > 1) {
			nr_held += folio_nr_pages(folio);
		} else {
			list_del(&folio->lru);
			/* Scanners of physical memory follow ->mapping under this lock. */
			folio_lock(folio);
			folio->mapping = NULL;
			folio_unlock(folio);
			folio_put(folio);
		}
		cond_resched();
	}
	pinbuf_uncharge(region, region->nr_charged - nr_held);
}

static void sweep_lingering(void)
{
	struct pinbuf_region *region, *next;

	list_for_each_entry_safe(region, next, &lingering, lingering) {
		unsigned long nr_before = region->nr_charged;

		pinbuf_sweep(region);
		atomic_long_sub(nr_before - region->nr_charged, &pinbuf_stats.lingering_pages);
		if (list_empty(&region->held)) {
			list_del(&region->lingering);
			pinbuf_inode_put(region);
		}
	}
}

static void reap(struct work_struct *work)
{
	mutex_lock(&lingering_lock);
	sweep_lingering();
	if (!list_empty(&lingering))
		queue_delayed_work(system_dfl_wq, &reaper, REAP_INTERVAL);
	mutex_unlock(&lingering_lock);
}

/* Takes a region without users. Its inode lives for as long as a folio points to it. */
void pinbuf_reaper_take(struct pinbuf_region *region)
{
	pinbuf_sweep(region);
	if (list_empty(&region->held)) {
		pinbuf_inode_put(region);
		return;
	}

	mutex_lock(&lingering_lock);
	atomic_long_add(region->nr_charged, &pinbuf_stats.lingering_pages);
	list_add_tail(&region->lingering, &lingering);
	teardown_deadline = get_jiffies_64() + TEARDOWN_TIME;
	queue_delayed_work(system_dfl_wq, &reaper, REAP_INTERVAL);
	mutex_unlock(&lingering_lock);
}

/* Look now rather than at the next interval, and on the caller's time. Returns what is left. */
struct pinbuf_lingering pinbuf_reaper_flush(kuid_t uid)
{
	struct pinbuf_lingering left = {};
	struct pinbuf_region *region;

	if (mutex_lock_killable(&lingering_lock))
		return left;
	sweep_lingering();
	list_for_each_entry(region, &lingering, lingering) {
		left.nr_pages += region->nr_charged;
		if (uid_eq(region->uid, uid))
			left.nr_own += region->nr_charged;
		cond_resched();
	}
	left.deadline = teardown_deadline;
	mutex_unlock(&lingering_lock);
	return left;
}

/* The list is empty, as its inodes hold the module; but the worker may still be on its way out. */
void pinbuf_reaper_exit(void)
{
	cancel_delayed_work_sync(&reaper);
}
