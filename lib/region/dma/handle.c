// SPDX-License-Identifier: MIT
/* Getting the module's descriptor back from the mapping that holds a region or pin. */
#include <sys/ioctl.h>

#include "base/error.h"
#include "region/backend/module.h"
#include "region/dma/handle.h"
#include "region/region.h"

static size_t period_of(struct pb_backing *backing)
{
	if (backing->type == PB_BACKING_REGION)
		return pb_region_period(container_of(backing, struct pb_region, backing));
	return pb_backing_size(backing);
}

static int take_pinned(struct pb_backing *backing, void *found)
{
	/* A pin that is still being made has no guarantee yet. */
	if (pb_load(&backing->guarantee) != PINBUF_PINNED || !backing->by_module)
		return 0;
	*(struct pb_backing **)found = backing;
	return 1;
}

static int reopen(struct pb_handle *handle, struct pb_backing *backing, uintptr_t address,
		  const char *need)
{
	struct pinbuf_ioc_find find = {
		.struct_size = sizeof(find),
		.address = (uintptr_t)(backing->anchor ?: backing->start),
	};
	size_t offset = (address - backing->range.start) % period_of(backing);
	int device = pb_device_open();

	if (device < 0)
		return pb_device_fail(device, need);
	handle->fd = ioctl(device, PINBUF_IOC_FIND, &find);
	pb_close(device);
	if (handle->fd < 0 && errno == ENOENT)
		return pb_fail(EFAULT,
			       "the mapping that pinned %#jx is gone; leave unmapping to pinbuf",
			       (uintmax_t)address);
	if (handle->fd < 0)
		return pb_fail(errno, "%s needs a descriptor: %m; close some, or raise ulimit -n",
			       need);

	handle->offset = find.offset + offset;
	handle->size = period_of(backing) - offset;
	return 0;
}

int pb_handle_open(struct pb_handle *handle, uintptr_t address, const char *need)
{
	struct pb_backing *backing = NULL;
	int err;

	/* Locked, or an overlapping pin could go and leave its mapping's address to another. */
	pb_backing_lock();
	pb_backings_visit(address, address + 1, take_pinned, &backing);
	if (backing)
		err = reopen(handle, backing, address, need);
	else
		err = pb_fail(
			EFAULT,
			"only the module gives %s, and it does not pin the byte at %#jx; allocate that or pinbuf_pin() it on the device back end",
			need, (uintmax_t)address);
	pb_backing_unlock();
	return err;
}
