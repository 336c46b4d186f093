// SPDX-License-Identifier: MIT
/* Getting the module's descriptor back from the mapping that holds a region or pin. */
#include <sys/ioctl.h>

#include "base/error.h"
#include "region/backend/module.h"
#include "region/dma/handle.h"
#include "region/pin.h"
#include "region/region.h"

/* The start of the mapping that holds the module's descriptor, or NULL if there is none. */
static const void *mapping_of(struct pb_backing *backing)
{
	const struct pb_region *region;

	if (backing->type != PB_BACKING_REGION) {
		const struct pb_pin *pin = container_of(backing, struct pb_pin, backing);

		/* The anchor of one that is not the module's is a label. */
		if (!pb_load(&pin->ready) || pb_load(&backing->guarantee) != PINBUF_PINNED ||
		    backing->uring)
			return NULL;
		return pin->anchor;
	}
	region = container_of(backing, struct pb_region, backing);
	if (region->backend != PINBUF_BACKEND_DEVICE || region->absent)
		return NULL;
	return pb_is_module_memory(region) ? region->base : region->anchor;
}

static size_t period_of(struct pb_backing *backing)
{
	if (backing->type == PB_BACKING_REGION)
		return pb_region_period(container_of(backing, struct pb_region, backing));
	return backing->range.end - backing->range.start;
}

static int take_pinned(struct pb_backing *backing, void *found)
{
	if (!mapping_of(backing))
		return 0;
	*(struct pb_backing **)found = backing;
	return 1;
}

static int reopen(struct pb_handle *handle, struct pb_backing *backing, uintptr_t address,
		  const char *need)
{
	struct pinbuf_ioc_find find = {
		.struct_size = sizeof(find),
		.address = (uintptr_t)mapping_of(backing),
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
