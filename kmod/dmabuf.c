// SPDX-License-Identifier: GPL-2.0
/* Part of a region as a dma-buf. */
#include <linux/dma-buf.h>
#include <linux/dma-mapping.h>
#include <linux/highmem.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "internal.h"

struct exported {
	struct pinbuf_region *region;
	struct page **pages;
	unsigned long nr_pages;
	struct mutex lock; /* guards mappings and vaddr */
	struct list_head mappings;
	void *vaddr;
};

/* One importer's view, kept on a list so that CPU access can be synchronised with it. */
struct device_mapping {
	struct sg_table table;
	struct device *device;
	enum dma_data_direction direction;
	struct list_head link;
};

/* The DMA API splits no segment that is too long for the device, or for a bounce buffer. */
static unsigned int longest_segment(struct device *device)
{
	size_t size = min_t(size_t, dma_get_max_seg_size(device), dma_max_mapping_size(device));

	return max_t(size_t, size, PAGE_SIZE);
}

static struct sg_table *export_map(struct dma_buf_attachment *attachment,
				   enum dma_data_direction direction)
{
	unsigned int max_segment = longest_segment(attachment->dev);
	struct exported *export = attachment->dmabuf->priv;
	struct device_mapping *mapping;
	int err;

	mapping = kzalloc(sizeof(*mapping), PINBUF_GFP);
	if (!mapping)
		return ERR_PTR(-ENOMEM);
	mapping->device = attachment->dev;
	mapping->direction = direction;

	err = sg_alloc_table_from_pages_segment(&mapping->table, export->pages, export->nr_pages, 0,
						attachment->dmabuf->size, max_segment, PINBUF_GFP);
	if (err)
		goto free_table;
	err = dma_map_sgtable(mapping->device, &mapping->table, direction, 0);
	if (err)
		goto free_table;

	mutex_lock(&export->lock);
	list_add(&mapping->link, &export->mappings);
	mutex_unlock(&export->lock);
	return &mapping->table;

free_table:
	sg_free_table(&mapping->table);
	kfree(mapping);
	return ERR_PTR(err);
}

static void export_unmap(struct dma_buf_attachment *attachment, struct sg_table *table,
			 enum dma_data_direction direction)
{
	struct device_mapping *mapping = container_of(table, struct device_mapping, table);
	struct exported *export = attachment->dmabuf->priv;

	mutex_lock(&export->lock);
	list_del(&mapping->link);
	mutex_unlock(&export->lock);

	dma_unmap_sgtable(mapping->device, table, mapping->direction, 0);
	sg_free_table(table);
	kfree(mapping);
}

/* The DMA API wants the direction that a table was mapped with, not that of the access. */
static int export_begin_cpu_access(struct dma_buf *dmabuf, enum dma_data_direction direction)
{
	struct exported *export = dmabuf->priv;
	struct device_mapping *mapping;

	mutex_lock(&export->lock);
	list_for_each_entry(mapping, &export->mappings, link)
		dma_sync_sgtable_for_cpu(mapping->device, &mapping->table, mapping->direction);
	if (export->vaddr)
		invalidate_kernel_vmap_range(export->vaddr, dmabuf->size);
	mutex_unlock(&export->lock);
	return 0;
}

static int export_end_cpu_access(struct dma_buf *dmabuf, enum dma_data_direction direction)
{
	struct exported *export = dmabuf->priv;
	struct device_mapping *mapping;

	mutex_lock(&export->lock);
	if (export->vaddr)
		flush_kernel_vmap_range(export->vaddr, dmabuf->size);
	list_for_each_entry(mapping, &export->mappings, link)
		dma_sync_sgtable_for_device(mapping->device, &mapping->table, mapping->direction);
	mutex_unlock(&export->lock);
	return 0;
}

static void set_vaddr(struct exported *export, void *vaddr)
{
	mutex_lock(&export->lock);
	export->vaddr = vaddr;
	mutex_unlock(&export->lock);
}

/* The core counts these, and calls us only for the first and the last. */
static int export_vmap(struct dma_buf *dmabuf, struct iosys_map *map)
{
	struct exported *export = dmabuf->priv;
	void *vaddr = vmap(export->pages, export->nr_pages, VM_MAP, PAGE_KERNEL);

	if (!vaddr)
		return -ENOMEM;
	set_vaddr(export, vaddr);
	iosys_map_set_vaddr(map, vaddr);
	return 0;
}

static void export_vunmap(struct dma_buf *dmabuf, struct iosys_map *map)
{
	set_vaddr(dmabuf->priv, NULL);
	vunmap(map->vaddr);
}

/* Fills the whole page table around the fault; only the faulting page has to succeed. */
static vm_fault_t export_fault(struct vm_fault *vmf)
{
	struct vm_area_struct *vma = vmf->vma;
	const struct exported *export = vma->vm_private_data;
	unsigned long address = max(vmf->address & PMD_MASK, vma->vm_start);
	unsigned long end = pmd_addr_end(address, vma->vm_end);
	pgoff_t index = vma->vm_pgoff + PFN_DOWN(address - vma->vm_start);
	vm_fault_t result = VM_FAULT_SIGBUS;

	for (; address < end && index < export->nr_pages; address += PAGE_SIZE, index++) {
		vm_fault_t ret = vmf_insert_pfn(vma, address, page_to_pfn(export->pages[index]));

		if (index == vmf->pgoff)
			result = ret;
	}
	return result;
}

static const struct vm_operations_struct export_vm_ops = {
	.fault = export_fault,
};

/*
 * By frame number, unlike a region's own mappings: given a page of a huge folio, the core could
 * map the whole folio, and with it bytes outside the exported part.
 */
static int export_mmap(struct dma_buf *dmabuf, struct vm_area_struct *vma)
{
	if (!(vma->vm_flags & VM_MAYSHARE))
		return -EINVAL;

	vm_flags_set(vma, VM_PFNMAP | VM_DONTEXPAND | VM_DONTDUMP);
	vma->vm_ops = &export_vm_ops;
	vma->vm_private_data = dmabuf->priv;
	return 0;
}

static void export_release(struct dma_buf *dmabuf)
{
	struct exported *export = dmabuf->priv;

	pinbuf_region_put(export->region);
	mutex_destroy(&export->lock);
	kfree(export);
	atomic_long_dec(&pinbuf_stats.exports);
}

static const struct dma_buf_ops export_ops = {
	.map_dma_buf = export_map,
	.unmap_dma_buf = export_unmap,
	.begin_cpu_access = export_begin_cpu_access,
	.end_cpu_access = export_end_cpu_access,
	.vmap = export_vmap,
	.vunmap = export_vunmap,
	.mmap = export_mmap,
	.release = export_release,
};

struct file *pinbuf_export(struct file *file, union pinbuf_args *args)
{
	struct pinbuf_region *region = file->private_data;
	u64 offset = args->export.offset, size = args->export.size;
	DEFINE_DMA_BUF_EXPORT_INFO(info);
	struct dma_buf *dmabuf;
	struct exported *export;

	if (region->kind == &pinbuf_pinned)
		return ERR_PTR(-EOPNOTSUPP);
	/* Nothing could stop an importing device from writing. */
	if (!(file->f_mode & FMODE_WRITE))
		return ERR_PTR(-EACCES);
	if (!pinbuf_region_contains(region, offset, size) || (offset | size) & (PAGE_SIZE - 1) ||
	    size != (size_t)size)
		return ERR_PTR(-EINVAL);

	export = kzalloc(sizeof(*export), PINBUF_GFP);
	if (!export)
		return ERR_PTR(-ENOMEM);
	export->region = region;
	export->pages = region->pages + PFN_DOWN(offset);
	export->nr_pages = PFN_DOWN(size);
	mutex_init(&export->lock);
	INIT_LIST_HEAD(&export->mappings);

	info.ops = &export_ops;
	info.size = size;
	info.flags = O_RDWR;
	info.priv = export;
	dmabuf = dma_buf_export(&info);
	if (IS_ERR(dmabuf)) {
		kfree(export);
		return ERR_CAST(dmabuf);
	}

	kref_get(&region->users);
	atomic_long_inc(&pinbuf_stats.exports);
	return dmabuf->file;
}

PINBUF_IMPORT_DMA_BUF();
