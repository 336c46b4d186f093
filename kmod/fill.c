// SPDX-License-Identifier: GPL-2.0
/* Making a region: it starts empty and charged, threads fill it, and its last chunk publishes it. */
#include <linux/bitmap.h>
#include <linux/file.h>
#include <linux/memcontrol.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>

#include "internal.h"

/* __GFP_DMA32 promises nothing on a machine that lacks the zone, or has it higher up. */
static bool is_misplaced(const struct pinbuf_region *region, unsigned long first, unsigned long nr)
{
	if (region->flags & PINBUF_CREATE_BELOW_4G)
		while (nr--)
			if (page_to_pfn(region->pages[first + nr]) >= SZ_4G >> PAGE_SHIFT)
				return true;
	return false;
}

/* The pages of a cgroup that has been removed would go to its parent, past its own limit. */
static bool has_lost_its_cgroup(const struct pinbuf_region *region)
{
#ifdef CONFIG_MEMCG
	return region->memcg && css_is_dying(&region->memcg->css);
#else
	return false;
#endif
}

/* Records why a chunk of @nr pages, of which @nr_added came, ends the region. The first counts. */
static void fail(struct pinbuf_region *region, unsigned long nr, unsigned long nr_added,
		 bool cancelled)
{
	bool placed = region->flags & ~(PINBUF_CREATE_NODE_PREFERRED | PINBUF_CREATE_EMPTY);
	struct pinbuf_filling *filling = &region->filling;
	unsigned long nr_filled = atomic_long_read(&filling->nr_filled);
	int err;

	mutex_lock(&filling->lock);
	if (filling->err)
		err = filling->err;
	else if (cancelled)
		err = -ECANCELED;
	else if (nr_added < nr)
		err = pinbuf_refuse_shortage(&filling->refusal, nr_filled + nr_added, nr, placed);
	else
		err = pinbuf_refuse(&filling->refusal, PINBUF_REFUSED_PLACEMENT,
				    pinbuf_bytes(nr_filled), 0);
	WRITE_ONCE(filling->err, err);
	mutex_unlock(&filling->lock);
}

static bool fill_chunk(struct pinbuf_region *region, unsigned long first, unsigned long nr)
{
	struct pinbuf_filling *filling = &region->filling;
	unsigned long nr_added = 0;
	bool cancelled = READ_ONCE(filling->err) || fatal_signal_pending(current) ||
			 (region->flags & PINBUF_CREATE_EMPTY && has_lost_its_cgroup(region));

	if (!cancelled && pinbuf_machine_has(nr))
		nr_added = pinbuf_add_chunk(region, first, nr);
	if (nr_added < nr || is_misplaced(region, first, nr)) {
		fail(region, nr, nr_added, cancelled || fatal_signal_pending(current));
		return false;
	}

	/* A full barrier: whoever adds the last chunk sees the pages of all the others. */
	if (atomic_long_add_return(nr, &filling->nr_filled) == filling->nr_wanted) {
		region->nr_pages = filling->nr_wanted;
		pinbuf_region_publish(region);
	}
	return true;
}

/* Not left to fput(): copying the refusal out may fault, and memory is full until then. */
static int discard(struct pinbuf_region *region, struct pinbuf_ioc_refusal *refusal)
{
	struct pinbuf_filling *filling = &region->filling;

	/* The other fillers stop at their next chunk. */
	down_write(&filling->fillers);
	pinbuf_release_pages(region);
	pinbuf_sweep(region);
	*refusal = filling->refusal;
	up_write(&filling->fillers);
	return READ_ONCE(filling->err);
}

/* Fills the entries from @first up to @end, which no one else may have been given. */
static int fill(struct pinbuf_region *region, unsigned long first, unsigned long end,
		struct pinbuf_ioc_refusal *refusal)
{
	struct mem_cgroup *old = set_active_memcg(region->memcg);

	down_read(&region->filling.fillers);
	while (first < end && fill_chunk(region, first, min(end - first, PINBUF_HUGE_PAGES))) {
		first += PINBUF_HUGE_PAGES;
		cond_resched();
	}
	up_read(&region->filling.fillers);
	set_active_memcg(old);
	return first < end ? discard(region, refusal) : 0;
}

/* Gives the caller all of these chunks, or none. After a failure, fill() touches none anyway. */
static bool take_chunks(struct pinbuf_filling *filling, unsigned long first, unsigned long end)
{
	bool vacant;

	mutex_lock(&filling->lock);
	vacant = filling->err || find_next_bit(filling->taken, end, first) >= end;
	if (vacant)
		bitmap_set(filling->taken, first, end - first);
	mutex_unlock(&filling->lock);
	return vacant;
}

int pinbuf_fill(struct file *file, union pinbuf_args *args)
{
	struct pinbuf_region *region = file->private_data;
	u64 whole = pinbuf_bytes(region->filling.nr_wanted);
	u64 offset = args->fill.offset, end = offset + args->fill.size;

	args->fill.refusal = (struct pinbuf_ioc_refusal){};
	if (region->kind == &pinbuf_pinned)
		return -EOPNOTSUPP;
	if (end <= offset || end > whole || !IS_ALIGNED(offset, PMD_SIZE) ||
	    (end < whole && !IS_ALIGNED(end, PMD_SIZE)))
		return -EINVAL;
	if (!(region->flags & PINBUF_CREATE_EMPTY) ||
	    !take_chunks(&region->filling, offset >> PMD_SHIFT, DIV_ROUND_UP_ULL(end, PMD_SIZE)))
		return -EEXIST;
	return fill(region, PFN_DOWN(offset), PFN_DOWN(end), &args->fill.refusal);
}

static int check_create(struct pinbuf_ioc_create *create)
{
	u64 max_size = pinbuf_bytes(PINBUF_MAX_PAGES);

	if (!create->size || create->reserved ||
	    (create->flags & PINBUF_NODE_FLAGS) == PINBUF_NODE_FLAGS)
		return -EINVAL;
	if (create->alignment & (create->alignment - 1) || create->alignment > ULONG_MAX / 2)
		return -EINVAL;

	if (!(create->flags & PINBUF_NODE_FLAGS)) {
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

static int set_up(struct pinbuf_region *region, struct pinbuf_ioc_create *create)
{
	struct pinbuf_filling *filling = &region->filling;
	unsigned long nr_pages = PFN_UP(create->size);
	int err;

	if (create->flags & PINBUF_CREATE_HUGE)
		nr_pages = round_up(nr_pages, PINBUF_HUGE_PAGES);

	region->flags = create->flags;
	region->alignment = max(region->alignment, create->alignment);
	/* Our folios do not hold their cgroup, but the core counts on it when it tries a split. */
	region->memcg = get_mem_cgroup_from_mm(current->mm);
	init_rwsem(&filling->fillers);
	mutex_init(&filling->lock);
	mutex_init(&filling->making_room);
	filling->nr_wanted = nr_pages;
	filling->node = create->node;

	err = pinbuf_refuse_impossible(&create->refusal, nr_pages);
	if (!err)
		err = pinbuf_charge(region, nr_pages, &create->refusal);
	if (!err)
		err = pinbuf_region_reserve(region, nr_pages, &create->refusal);
	if (err)
		return err;

	if (!(create->flags & PINBUF_CREATE_EMPTY))
		return fill(region, 0, nr_pages, &create->refusal);
	filling->taken = kvcalloc(BITS_TO_LONGS(DIV_ROUND_UP(nr_pages, PINBUF_HUGE_PAGES)),
				  sizeof(long), PINBUF_GFP);
	return filling->taken ? 0 : -ENOMEM;
}

struct file *pinbuf_create(struct pinbuf_ioc_create *create)
{
	struct pinbuf_region *region;
	struct file *file;
	int err;

	err = check_create(create);
	if (err)
		return ERR_PTR(err);

	file = pinbuf_region_new(&pinbuf_allocated, create->name);
	if (IS_ERR(file))
		return file;
	region = file->private_data;

	err = set_up(region, create);
	if (err) {
		fput(file);
		return ERR_PTR(err);
	}
	create->size = pinbuf_bytes(region->filling.nr_wanted);
	return file;
}

static void release(struct pinbuf_region *region)
{
	pinbuf_release_pages(region);
	kvfree(region->filling.taken);
}

const struct pinbuf_kind pinbuf_allocated = {
	.name = "region",
	.live = &pinbuf_stats.regions,
	.mmap = pinbuf_map_region,
	.release = release,
};
