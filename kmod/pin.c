// SPDX-License-Identifier: GPL-2.0
/* Pins: long-term holds on memory that the caller already has. */
#include <linux/file.h>
#include <linux/magic.h>
#include <linux/sched/signal.h>
#include <linux/swap.h>

#include "internal.h"

/* Pages between two chances to be killed, to yield, and for others to change the address space. */
#define BATCH PFN_DOWN(2UL * SZ_1M)

/* What a cgroup must have beside its pinned page cache, for the next batch to be read into. */
#define READING_ROOM (4 * BATCH)

/*
 * A filesystem that writes pages back cannot cope with a device dirtying them at any time. A
 * private mapping is safe whatever is behind it: pinning for writing makes anonymous copies.
 */
static bool may_pin_for_writing(const struct vm_area_struct *vma)
{
	const struct inode *inode;

	if (!(vma->vm_flags & VM_MAYSHARE) || vma->vm_flags & VM_HUGETLB)
		return true;
	if (!vma->vm_file)
		return false;
	inode = file_inode(vma->vm_file);
	return S_ISREG(inode->i_mode) && inode->i_sb->s_magic == TMPFS_MAGIC;
}

/*
 * Only the pages of a true file, which the caller can read and never write through this mapping. A
 * private mapping would be copied, and a driver's pages are not ours to hold.
 */
static bool may_pin_for_reading(const struct vm_area_struct *vma)
{
	const struct file *file = vma->vm_file;

	if ((vma->vm_flags & (VM_MAYSHARE | VM_MAYWRITE)) != VM_MAYSHARE || !file)
		return false;
	if (may_pin_for_writing(vma))
		return true;
	return !(vma->vm_flags & VM_SPECIAL) && S_ISREG(file_inode(file)->i_mode) &&
	       file->f_mapping->a_ops->read_folio;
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
	bool write = !(pin->flags & PINBUF_PIN_READ_ONLY);
	struct mm_struct *mm = current->mm;
	struct vm_area_struct *vma;
	bool relocked;
	long ret;

	if (mmap_read_lock_killable(mm))
		return -EINTR;

	vma = vma_lookup(mm, address);
	if (!vma) {
		ret = -EFAULT;
	} else if (write ? !may_pin_for_writing(vma) : !may_pin_for_reading(vma)) {
		ret = -EOPNOTSUPP;
	} else if (write && takes_from_swap(vma) && !pinbuf_machine_has(nr_pages)) {
		ret = pinbuf_refuse_machine(&pin->refusal, done);
	} else {
		nr_pages = min(nr_pages, PFN_DOWN(vma->vm_end - address));
		ret = pin_user_pages(address, nr_pages,
				     FOLL_LONGTERM | FOLL_NOWAIT | (write ? FOLL_WRITE : 0), pages);
		if (!ret)
			ret = fixup_user_fault(mm, address, write ? FAULT_FLAG_WRITE : 0,
					       &relocked);
	}
	mmap_read_unlock(mm);
	return ret;
}

/* The folio of entry @i, unless that entry carries on in it from the one before. */
static struct folio *new_folio_at(const struct pinbuf_region *region, unsigned long i)
{
	struct page *page = region->pages[i];
	struct folio *folio = page_folio(page);

	if (i && page != &folio->page && page_to_pfn(page) == page_to_pfn(region->pages[i - 1]) + 1)
		return NULL;
	return folio;
}

/*
 * The two keep_*() functions add a batch of @nr pages to the region, and pay for it before the next
 * can block. One pinned page keeps its whole folio.
 */
static int keep_for_writing(struct pinbuf_region *region, unsigned long nr, unsigned long *nr_kept,
			    struct pinbuf_ioc_refusal *refusal)
{
	atomic_long_add(nr, &pinbuf_stats.pinned_pages);
	while (nr--) {
		struct folio *folio = new_folio_at(region, region->nr_pages++);

		if (folio)
			*nr_kept += folio_nr_pages(folio);
	}
	return pinbuf_charge(region, *nr_kept - min(*nr_kept, region->nr_charged), refusal);
}

static int keep_for_reading(struct pinbuf_region *region, unsigned long nr,
			    struct pinbuf_ioc_refusal *refusal)
{
	unsigned long nr_before = region->nr_charged;

	for (; nr; nr--, region->nr_pages++) {
		struct folio *folio = new_folio_at(region, region->nr_pages);
		int err = folio ? pinbuf_cache_hold(region, folio, refusal) : 0;

		if (err) {
			unpin_user_pages(region->pages + region->nr_pages, nr);
			return err;
		}
	}

	/* Others may have counted on these pages being dropped. */
	if (region->nr_charged == nr_before)
		return 0;
	if (!pinbuf_machine_has(0))
		return pinbuf_refuse_machine(refusal, region->nr_charged);
	return pinbuf_refuse_impossible(refusal, READING_ROOM);
}

/* Folios that are paid for cost a read-only pin nothing, so it pays for its list of them. */
static int charge_for_list(struct pinbuf_region *region, unsigned long nr_pages,
			   struct pinbuf_ioc_refusal *refusal)
{
	unsigned long nr = PFN_DOWN(nr_pages * sizeof(*region->pages));
	int err = pinbuf_charge(region, nr, refusal);

	if (err)
		return err;
	region->nr_list = nr;
	return !nr || pinbuf_machine_has(nr) ? 0 : pinbuf_refuse_machine(refusal, 0);
}

/* Not counted in mm->pinned_vm, which RDMA would hold against RLIMIT_MEMLOCK. */
static int pin_range(struct pinbuf_region *region, struct pinbuf_ioc_pin *pin)
{
	unsigned long nr_pages = PFN_DOWN(pin->size), nr_kept = 0;
	int err;

	region->read_only = pin->flags & PINBUF_PIN_READ_ONLY;
	err = region->read_only ? charge_for_list(region, nr_pages, &pin->refusal) :
				  pinbuf_charge(region, nr_pages, &pin->refusal);
	if (!err)
		err = pinbuf_region_reserve(region, nr_pages, &pin->refusal);

	while (!err && region->nr_pages < nr_pages) {
		long nr;

		if (fatal_signal_pending(current))
			return -EINTR;
		nr = pin_batch(pin, region->nr_pages, region->pages + region->nr_pages);
		if (nr < 0)
			return nr;
		err = region->read_only ? keep_for_reading(region, nr, &pin->refusal) :
					  keep_for_writing(region, nr, &nr_kept, &pin->refusal);
		cond_resched();
	}
	return err;
}

/* Whichever of a user's pins lets go of a folio last has its charge to give back. */
static void drop_holds(struct pinbuf_region *region)
{
	unsigned long i;

	region->nr_charged = region->nr_list;
	for (i = 0; i < region->nr_pages; i++) {
		struct folio *folio = new_folio_at(region, i);

		if (folio) {
			region->nr_charged += pinbuf_cache_drop(region, folio);
			cond_resched();
		}
	}
}

static void unpin_range(struct pinbuf_region *region)
{
	unsigned long i;

	if (region->read_only)
		drop_holds(region);
	else
		atomic_long_sub(region->nr_pages, &pinbuf_stats.pinned_pages);

	/* A device may have written to any page that it could, and swap must not take it for clean. */
	for (i = 0; i < region->nr_pages; i += BATCH) {
		unpin_user_pages_dirty_lock(region->pages + i, min(BATCH, region->nr_pages - i),
					    !region->read_only);
		cond_resched();
	}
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
	if (!(pin->flags & PINBUF_PIN_READ_ONLY) && starts_private(pin->address))
		return pinbuf_refuse_impossible(&pin->refusal, PFN_DOWN(pin->size));
	return 0;
}

struct file *pinbuf_pin(struct pinbuf_ioc_pin *pin)
{
	struct file *file;
	int err;

	err = check_pin(pin);
	if (err)
		return ERR_PTR(err);

	file = pinbuf_region_new(&pinbuf_pinned, pin->name);
	if (IS_ERR(file))
		return file;

	err = pin_range(file->private_data, pin);
	if (err) {
		fput(file);
		return ERR_PTR(err);
	}
	pinbuf_region_publish(file->private_data);
	return file;
}

const struct pinbuf_kind pinbuf_pinned = {
	.name = "pin",
	.live = &pinbuf_stats.pins,
	.mmap = pinbuf_map_pin,
	.release = unpin_range,
};
