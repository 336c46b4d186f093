// SPDX-License-Identifier: GPL-2.0
/* The life of a region or pin, and the file that stands for it. */
#include <linux/cred.h>
#include <linux/seq_file.h>
#include <linux/slab.h>

#include "internal.h"

static atomic64_t last_id;

static void region_release(struct kref *users)
{
	struct pinbuf_region *region = container_of(users, struct pinbuf_region, users);

	region->kind->release(region);
	kvfree(region->pages);
	region->pages = NULL;

	if (region->id) {
		atomic_long_sub(region->nr_huge, &pinbuf_stats.huge_pages);
		atomic_long_dec(region->kind->live);
	}
	pinbuf_reaper_take(region);
}

void pinbuf_region_put(struct pinbuf_region *region)
{
	kref_put(&region->users, region_release);
}

/*
 * Returns the file of an empty region; fput() undoes this and all that is added later. The file
 * comes first so that nothing is left to allocate once the pages have filled a cgroup.
 */
struct file *pinbuf_region_new(const struct pinbuf_kind *kind, const char *name)
{
	size_t length = strnlen(name, PINBUF_NAME_SIZE);
	struct pinbuf_region *region;
	struct file *file;
	int err;

	if (length == PINBUF_NAME_SIZE)
		return ERR_PTR(-EINVAL);

	region = kzalloc(sizeof(*region), PINBUF_GFP);
	if (!region)
		return ERR_PTR(-ENOMEM);
	kref_init(&region->users);
	region->kind = kind;
	region->uid = pinbuf_quota_user();
	region->alignment = PAGE_SIZE;
	INIT_LIST_HEAD(&region->held);
	memcpy(region->name, name, length);

	err = pinbuf_inode_attach(region);
	if (err) {
		kfree(region);
		return ERR_PTR(err);
	}

	file = pinbuf_inode_open(region, O_RDWR);
	pinbuf_region_put(region);
	return file;
}

/* Makes room to list the pages to come. */
int pinbuf_region_reserve(struct pinbuf_region *region, unsigned long nr_pages,
			  struct pinbuf_ioc_refusal *refusal)
{
	size_t size = nr_pages * sizeof(*region->pages);

	region->pages = kvzalloc(size, PINBUF_GFP);
	return region->pages ? 0 : pinbuf_refuse_shortage(refusal, 0, PFN_UP(size), false);
}

/* Sets @node and @nr_huge. */
static void survey(struct pinbuf_region *region)
{
	unsigned long first, end;

	region->node = page_to_nid(region->pages[0]);
	for (first = 0; first < region->nr_pages; first = end) {
		struct folio *folio = page_folio(region->pages[first]);

		end = first + 1;
		while (end < region->nr_pages && page_folio(region->pages[end]) == folio)
			end++;

		if (folio_nid(folio) != region->node)
			region->node = NUMA_NO_NODE;
		if (folio_order(folio) >= PINBUF_HUGE_ORDER)
			region->nr_huge += end - first;
		cond_resched();
	}
}

void pinbuf_region_publish(struct pinbuf_region *region)
{
	survey(region);
	/* The core maps a huge page with one entry only if the file's size covers it. */
	i_size_write(region->inode, pinbuf_bytes(region->nr_pages));
	region->id = atomic64_inc_return(&last_id);
	atomic_long_add(region->nr_huge, &pinbuf_stats.huge_pages);
	atomic_long_inc(region->kind->live);
	pinbuf_quota_note_peak();
	/* Pairs with is_published(). */
	smp_store_release(&region->published, true);
}

static bool is_published(const struct pinbuf_region *region)
{
	/* Whoever sees this sees all that came before it in pinbuf_region_publish(). */
	return smp_load_acquire(&region->published);
}

static int region_info(struct file *file, union pinbuf_args *args)
{
	const struct pinbuf_region *region = file->private_data;
	struct pinbuf_ioc_info *info = &args->info;

	info->id = region->id;
	info->size = pinbuf_bytes(region->nr_pages);
	info->huge_bytes = pinbuf_bytes(region->nr_huge);
	info->charged_bytes = pinbuf_bytes(region->nr_charged);
	info->alignment = region->alignment;
	info->create_flags = region->flags & ~PINBUF_CREATE_EMPTY;
	info->state =
		(region->kind == &pinbuf_pinned ? PINBUF_STATE_PIN : 0) |
		(file->f_mode & FMODE_WRITE && !region->read_only ? 0 : PINBUF_STATE_READ_ONLY);
	info->node = region->node;
	info->uid = from_kuid_munged(current_user_ns(), region->uid);
	memcpy(info->name, region->name, sizeof(info->name));
	return 0;
}

/* The core denies VM_MAYWRITE to shared mappings of a file without FMODE_WRITE. */
static struct file *region_read_only(struct file *file, union pinbuf_args *args)
{
	struct pinbuf_region *region = file->private_data;

	if (region->kind == &pinbuf_pinned)
		return ERR_PTR(-EOPNOTSUPP);
	return pinbuf_inode_open(region, O_RDONLY);
}

static const struct pinbuf_request region_requests[] = {
	{
		.cmd = PINBUF_IOC_INFO,
		.size = sizeof(struct pinbuf_ioc_info),
		.replies = true,
		.query = region_info,
	},
	{
		.cmd = PINBUF_IOC_EXTENTS,
		.size = sizeof(struct pinbuf_ioc_extents),
		.replies = true,
		.query = pinbuf_extents,
	},
	{
		.cmd = PINBUF_IOC_EXPORT,
		.size = sizeof(struct pinbuf_ioc_export),
		.open = pinbuf_export,
	},
	{
		.cmd = PINBUF_IOC_READ_ONLY,
		.size = sizeof(struct pinbuf_ioc_read_only),
		.open = region_read_only,
	},
	{
		.cmd = PINBUF_IOC_FILL,
		.size = sizeof(struct pinbuf_ioc_fill),
		.replies = true,
		.query = pinbuf_fill,
	},
	{},
};

static long region_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	if (cmd != PINBUF_IOC_FILL && !is_published(file->private_data))
		return -EBUSY;
	return pinbuf_dispatch(region_requests, file, cmd, (void __user *)arg);
}

static int region_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct pinbuf_region *region = file->private_data;

	if (!is_published(region))
		return -EBUSY;
	if (vma->vm_pgoff >= region->nr_pages || vma_pages(vma) > region->nr_pages - vma->vm_pgoff)
		return -EINVAL;
	return region->kind->mmap(region, vma);
}

static void region_show_fdinfo(struct seq_file *m, struct file *file)
{
	const struct pinbuf_region *region = file->private_data;
	char name[3 * PINBUF_NAME_SIZE];

	pinbuf_escape_name(name, region->name);
	seq_printf(m, "pinbuf_kind:\t%s\n", region->kind->name);
	seq_printf(m, "pinbuf_id:\t%llu\n", region->id);
	seq_printf(m, "pinbuf_size:\t%llu\n", pinbuf_bytes(region->nr_pages));
	seq_printf(m, "pinbuf_huge:\t%llu\n", pinbuf_bytes(region->nr_huge));
	seq_printf(m, "pinbuf_charged:\t%llu\n", pinbuf_bytes(region->nr_charged));
	seq_printf(m, "pinbuf_node:\t%d\n", region->node);
	seq_printf(m, "pinbuf_uid:\t%u\n", from_kuid_munged(seq_user_ns(m), region->uid));
	seq_printf(m, "pinbuf_name:\t%s\n", name);
}

static int region_close(struct inode *inode, struct file *file)
{
	pinbuf_region_put(file->private_data);
	return 0;
}

/* No .owner: each file holds our mount, and the mount holds the module. */
const struct file_operations pinbuf_region_fops = {
	.unlocked_ioctl = region_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.mmap = region_mmap,
	.get_unmapped_area = pinbuf_get_unmapped_area,
	.show_fdinfo = region_show_fdinfo,
	.release = region_close,
};
