// SPDX-License-Identifier: MIT
/* The physical extents of a range, merged across the regions and pins under it. */
#include <sys/ioctl.h>

#include <linux/pinbuf.h>
#include <pinbuf/dma.h>

#include "base/error.h"
#include "region/dma/handle.h"

#define BATCH 256

struct list {
	struct pinbuf_extent *extents;
	size_t capacity;
	size_t count; /* may pass the capacity */
	uint64_t end; /* of the last extent */
};

static void append(struct list *list, const struct pinbuf_ioc_extent *next)
{
	bool adjacent = list->count && list->end == next->address;

	list->count += !adjacent;
	list->end = next->address + next->size;
	if (list->count > list->capacity)
		return;
	if (adjacent)
		list->extents[list->count - 1].size += next->size;
	else
		list->extents[list->count - 1] =
			(struct pinbuf_extent){ next->address, next->size };
}

static int explain(void)
{
	if (errno == EPERM)
		return pb_fail(
			EPERM,
			"physical addresses need CAP_SYS_ADMIN; run as root, or reach the device through VFIO");
	return pb_fail(errno, "the module gave no extents: %m; run \"pinbuf doctor\"");
}

static int append_range(struct list *list, int fd, uint64_t offset, size_t size)
{
	/* Wherever it starts, this much touches no more pages than a batch has room for. */
	size_t stride = (BATCH - 1) * pb_page_size();
	struct pinbuf_ioc_extent batch[BATCH] = { 0 };

	for (size_t done = 0; done < size; done += stride) {
		struct pinbuf_ioc_extents request = {
			.struct_size = sizeof(request),
			.offset = offset + done,
			.size = pb_min(size - done, stride),
			.extents = (uintptr_t)batch,
			.capacity = BATCH,
		};

		if (ioctl(fd, PINBUF_IOC_EXTENTS, &request))
			return explain();
		for (size_t i = 0; i < request.count; i++)
			append(list, &batch[i]);
	}
	return 0;
}

int pinbuf_extents(const void *ptr, size_t size, struct pinbuf_extent *extents, size_t capacity,
		   size_t *count)
{
	struct list list = { .extents = extents, .capacity = capacity };
	uintptr_t at = (uintptr_t)ptr, end;

	if (!count || (capacity && !extents))
		return pb_fail(EINVAL, "the count or the list of extents is NULL; pass both");
	*count = 0;
	if (pb_add_overflows(at, size, &end))
		return pb_fail(EINVAL, "%zu bytes at %p are no range; check both", size, ptr);

	while (at < end) {
		struct pb_handle handle;
		int err = pb_handle_open(&handle, at, "a physical address");

		if (err)
			return err;
		size = pb_min(end - at, handle.size);
		err = append_range(&list, handle.fd, handle.offset, size);
		pb_close(handle.fd);
		if (err)
			return err;
		at += size;
	}

	*count = list.count;
	if (extents && list.count > capacity)
		return pb_fail(ENOSPC, "%zu extents do not fit a list of %zu; pass a longer one",
			       list.count, capacity);
	return 0;
}
