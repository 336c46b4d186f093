// SPDX-License-Identifier: GPL-2.0
/* Mappings of regions and pins: where they go, how they fault, and the way back to their file. */
#include <linux/delay.h>
#include <linux/mempolicy.h>
#include <linux/mman.h>

#include "internal.h"

/* The first address from @address on at which page @pgoff puts page 0 at a multiple of @align. */
static unsigned long align_start(unsigned long address, unsigned long pgoff, unsigned long align)
{
	return address + (((pgoff << PAGE_SHIFT) - address) & (align - 1));
}

unsigned long pinbuf_get_unmapped_area(struct file *file, unsigned long hint, unsigned long len,
				       unsigned long pgoff, unsigned long flags)
{
	unsigned long needed = PAGE_SIZE, wanted, address, roomy;

	if (file->f_op == &pinbuf_region_fops)
		needed = ((struct pinbuf_region *)file->private_data)->alignment;
	/* The core aligns to huge pages by itself, but not for 32-bit programs. */
	wanted = len >= PMD_SIZE ? max(needed, PMD_SIZE) : needed;

	address = thp_get_unmapped_area(file, hint, len, pgoff, flags);
	if (IS_ERR_VALUE(address) || flags & MAP_FIXED ||
	    address == align_start(address, pgoff, address == hint ? needed : wanted))
		return address;

	if (len + wanted < len)
		return -ENOMEM;
	roomy = thp_get_unmapped_area(file, 0, len + wanted, pgoff, flags);
	if (IS_ERR_VALUE(roomy))
		return needed == PAGE_SIZE ? address : roomy;
	return align_start(roomy, pgoff, wanted);
}

/* Given a page of a huge folio, the core maps the whole folio with one entry. */
static vm_fault_t region_fault(struct vm_fault *vmf)
{
	const struct pinbuf_region *region = vmf->vma->vm_private_data;

	if (vmf->pgoff >= region->nr_pages)
		return VM_FAULT_SIGBUS;
	vmf->page = region->pages[vmf->pgoff];
	get_page(vmf->page);
	return 0;
}

#ifdef CONFIG_NUMA
/* The default policy, but for MPOL_F_MOF. */
static struct mempolicy local_policy = { .refcnt = ATOMIC_INIT(1), .mode = MPOL_LOCAL };

/*
 * Under MPOL_F_MOF, NUMA balancing keeps revoking the entries of pages that it cannot move, and GPU
 * drivers stop their queues each time. The copies in a private view follow any policy that is set.
 */
static struct mempolicy *region_get_policy(PINBUF_GET_POLICY_PARAMETERS(vma))
{
	const struct mempolicy *policy = vma->vm_policy ?: current->mempolicy;

	if (policy && !(policy->flags & MPOL_F_MOF && vma->vm_flags & VM_MAYSHARE))
		return vma->vm_policy;
	return &local_policy;
}
#endif

/* get_mempolicy() can hold the policy for a moment longer than the mapping lasts. */
void pinbuf_map_exit(void)
{
#ifdef CONFIG_NUMA
	while (atomic_read(&local_policy.refcnt) > 1)
		msleep(20);
#endif
}

/* No page_mkwrite: with one, the core would refuse long-term pins by io_uring and RDMA. */
static const struct vm_operations_struct region_vm_ops = {
	.fault = region_fault,
#ifdef CONFIG_NUMA
	.get_policy = region_get_policy,
#endif
};

int pinbuf_map_region(struct pinbuf_region *region, struct vm_area_struct *vma)
{
	/* A private mapping copies what is written to a page that can move. Only readers get one. */
	if (!(vma->vm_flags & VM_MAYSHARE) && vma->vm_file->f_mode & FMODE_WRITE)
		return -EINVAL;

	vm_flags_set(vma, VM_DONTEXPAND);
	vma->vm_ops = &region_vm_ops;
	vma->vm_private_data = region;
	return 0;
}

/* Without operations the mapping would pass for anonymous memory. */
static const struct vm_operations_struct pin_vm_ops;

/* This mapping only holds the file. VM_IO keeps MADV_DOFORK from undoing VM_DONTCOPY. */
int pinbuf_map_pin(struct pinbuf_region *region, struct vm_area_struct *vma)
{
	if (vma->vm_flags & VM_ACCESS_FLAGS)
		return -EACCES;

	vm_flags_clear(vma, VM_MAYREAD | VM_MAYWRITE | VM_MAYEXEC);
	vm_flags_set(vma, VM_DONTCOPY | VM_DONTEXPAND | VM_DONTDUMP | VM_IO);
	vma->vm_ops = &pin_vm_ops;
	return 0;
}

/* The very file that was mapped comes back, so the caller gains no access mode. */
struct file *pinbuf_find(struct file *device, union pinbuf_args *args)
{
	struct pinbuf_ioc_find *find = &args->find;
	struct file *file = ERR_PTR(-ENOENT);
	unsigned long address = find->address;
	struct vm_area_struct *vma;

	if (address != find->address)
		return file;
	if (mmap_read_lock_killable(current->mm))
		return ERR_PTR(-EINTR);

	vma = vma_lookup(current->mm, address);
	if (vma && vma->vm_file && vma->vm_file->f_op == &pinbuf_region_fops) {
		file = get_file(vma->vm_file);
		find->offset = pinbuf_bytes(vma->vm_pgoff) + (address - vma->vm_start);
	}
	mmap_read_unlock(current->mm);
	return file;
}
