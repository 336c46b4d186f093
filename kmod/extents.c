// SPDX-License-Identifier: GPL-2.0
/* Physical addresses, for drivers in user space. */
#include <linux/capability.h>
#include <linux/sched.h>
#include <linux/uaccess.h>

#include "internal.h"

static u64 physical(const struct pinbuf_region *region, u64 offset)
{
	return PFN_PHYS(page_to_pfn(region->pages[offset >> PAGE_SHIFT])) + offset_in_page(offset);
}

/* The longest extent that starts at @offset and stops by @end. */
static struct pinbuf_ioc_extent extent_at(const struct pinbuf_region *region, u64 offset, u64 end)
{
	struct pinbuf_ioc_extent extent = { .address = physical(region, offset) };
	u64 next = round_down(offset, PAGE_SIZE) + PAGE_SIZE;

	while (next < end && physical(region, next) == extent.address + (next - offset))
		next += PAGE_SIZE;
	extent.size = min(next, end) - offset;
	return extent;
}

int pinbuf_extents(struct file *file, union pinbuf_args *args)
{
	const struct pinbuf_region *region = file->private_data;
	struct pinbuf_ioc_extents *request = &args->extents;
	struct pinbuf_ioc_extent __user *out = u64_to_user_ptr(request->extents);
	u64 offset = request->offset, end = offset + request->size;

	/* What /proc/PID/pagemap asks, for the same reason: they help attacks on DRAM. */
	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	if (!pinbuf_region_contains(region, offset, request->size))
		return -EINVAL;

	for (request->count = 0; offset < end; request->count++) {
		struct pinbuf_ioc_extent extent = extent_at(region, offset, end);

		if (request->count < request->capacity &&
		    copy_to_user(out++, &extent, sizeof(extent)))
			return -EFAULT;
		offset += extent.size;
		cond_resched();
	}
	return 0;
}
