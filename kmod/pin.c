// SPDX-License-Identifier: GPL-2.0
/* Pins: long-term holds on memory that the caller already has. */
#include <linux/file.h>
#include <linux/magic.h>
#include <linux/sched/signal.h>
#include <linux/swap.h>

#include "internal.h"

/* Pages between two chances to be killed, to yield, and for others to change the address space. */
#define BATCH 512UL

/*
 * A filesystem that writes pages back cannot cope with a device dirtying them at any time. A
 * private mapping is safe whatever is behind it: pinning for writing makes anonymous copies.
 */
static bool may_pin(const struct vm_area_struct *vma)
{
	const struct inode *inode;

	if (!(vma->vm_flags & VM_MAYSHARE) || vma->vm_flags & VM_HUGETLB)
		return true;
	if (!vma->vm_file)
		return false;
	inode = file_inode(vma->vm_file);
	return S_ISREG(inode->i_mode) && inode->i_sb->s_magic == TMPFS_MAGIC;
}

/* Others may have counted on such pages going to swap, or have sent them there already. */
static bool takes_from_swap(const struct vm_area_struct *vma)
{
	return get_nr_swap_pages() > 0 && !(vma->vm_flags & (VM_HUGETLB | VM_LOCKED));
}

/*
 * Pins a batch from one mapping, which the lock keeps from being replaced after the check.
 *
 * A wait for a file, swap or userfaultfd must be killable and must let go of the lock. So it is
 * done apart from the pinning, and ends with 0 pages, for the caller to try again.
 */
static long pin_batch(struct pinbuf_ioc_pin *pin, unsigned long done, struct page **pages)
{
	unsigned long nr_pages = min_t(unsigned long, PFN_DOWN(pin->size) - done, BATCH);
	unsigned long address = pin->address + done * PAGE_SIZE;
	struct mm_struct *mm = current->mm;
	struct vm_area_struct *vma;
	bool relocked;
	long ret;

	if (mmap_read_lock_killable(mm))
		return -EINTR;

	vma = vma_lookup(mm, address);
	if (!vma) {
		ret = -EFAULT;
	} else if (!may_pin(vma)) {
		ret = -EOPNOTSUPP;
	} else if (takes_from_swap(vma) && !pinbuf_machine_has(nr_pages)) {
		ret = pinbuf_refuse_machine(&pin->refusal, done);
	} else {
		nr_pages = min(nr_pages, PFN_DOWN(vma->vm_end - address));
		ret = pin_user_pages(address, nr_pages, FOLL_WRITE | FOLL_LONGTERM | FOLL_NOWAIT,
				     pages);
		if (!ret)
			ret = fixup_user_fault(mm, address, FAULT_FLAG_WRITE, &relocked);
	}
	mmap_read_unlock(mm);
	return ret;
}

/* The size of the folios that begin at entry @first or later, in pages. */
static unsigned long folios_from(const struct pinbuf_region *region, unsigned long first)
{
	unsigned long i, nr = 0;

	for (i = first; i < region->nr_pages; i++) {
		struct folio *folio = page_folio(region->pages[i]);

		if (!i || folio != page_folio(region->pages[i - 1]))
			nr += folio_nr_pages(folio);
	}
	return nr;
}

/* Not counted in mm->pinned_vm, which RDMA would hold against RLIMIT_MEMLOCK. */
static int pin_range(struct pinbuf_region *region, struct pinbuf_ioc_pin *pin)
{
	unsigned long nr_pages = PFN_DOWN(pin->size), nr_kept = 0;

	while (region->nr_pages < nr_pages) {
		unsigned long done = region->nr_pages;
		long nr;
		int err;

		if (fatal_signal_pending(current))
			return -EINTR;
		nr = pin_batch(pin, done, region->pages + done);
		if (nr < 0)
			return nr;
		region->nr_pages += nr;
		atomic_long_add(nr, &pinbuf_stats.pinned_pages);

		/* One pinned page keeps its whole folio. Pay before the next batch can block. */
		nr_kept += folios_from(region, done);
		err = pinbuf_charge(region, nr_kept - min(nr_kept, region->nr_charged),
				    &pin->refusal);
		if (err)
			return err;
		cond_resched();
	}
	return 0;
}

static void unpin_range(struct pinbuf_region *region)
{
	unsigned long i;

	/* A device may have written to any page, and swap must not take it for clean. */
	for (i = 0; i < region->nr_pages; i += BATCH) {
		unpin_user_pages_dirty_lock(region->pages + i, min(BATCH, region->nr_pages - i),
					    true);
		cond_resched();
	}
	atomic_long_sub(region->nr_pages, &pinbuf_stats.pinned_pages);
}

/* Shared pages may be another cgroup's already; private ones must all fit the caller's. */
static bool starts_private(unsigned long address)
{
	struct vm_area_struct *vma;
	bool is_private;

	if (mmap_read_lock_killable(current->mm))
		return false;
	vma = vma_lookup(current->mm, address);
	is_private = vma && !(vma->vm_flags & (VM_MAYSHARE | VM_HUGETLB));
	mmap_read_unlock(current->mm);
	return is_private;
}

static int check_pin(struct pinbuf_ioc_pin *pin)
{
	u64 end;

	if (!pin->size || (pin->address | pin->size) & (PAGE_SIZE - 1) ||
	    check_add_overflow(pin->address, pin->size, &end) || end != (unsigned long)end)
		return -EINVAL;
	if (pin->size > pinbuf_bytes(PINBUF_MAX_PAGES))
		return pinbuf_refuse(&pin->refusal, PINBUF_REFUSED_SIZE,
				     pinbuf_bytes(PINBUF_MAX_PAGES), 0);
	if (starts_private(pin->address))
		return pinbuf_refuse_impossible(&pin->refusal, PFN_DOWN(pin->size));
	return 0;
}

struct file *pinbuf_pin(struct pinbuf_ioc_pin *pin)
{
	unsigned long nr_pages = PFN_DOWN(pin->size);
	struct pinbuf_region *region;
	struct file *file;
	int err;

	err = check_pin(pin);
	if (err)
		return ERR_PTR(err);

	file = pinbuf_region_new(&pinbuf_pinned, pin->name);
	if (IS_ERR(file))
		return file;
	region = file->private_data;

	err = pinbuf_region_reserve(region, nr_pages, &pin->refusal);
	if (err)
		goto put_file;
	err = pin_range(region, pin);
	if (err)
		goto put_file;

	pinbuf_region_publish(region);
	return file;

put_file:
	fput(file);
	return ERR_PTR(err);
}

const struct pinbuf_kind pinbuf_pinned = {
	.name = "pin",
	.live = &pinbuf_stats.pins,
	.mmap = pinbuf_map_pin,
	.release = unpin_range,
};
