// SPDX-License-Identifier: MIT
/* Parts of regions as dma-bufs, and the CPU's turn at their bytes. */
#include <sys/ioctl.h>

#include <linux/dma-buf.h>
#include <linux/pinbuf.h>
#include <pinbuf/dma.h>
#include <pinbuf/region.h>

#include "base/error.h"
#include "region/backend/refusal.h"
#include "region/dma/handle.h"

#define ANY_ACCESS (PINBUF_DMABUF_READ | PINBUF_DMABUF_WRITE)

static int check_range(const void *ptr, size_t size)
{
	struct pinbuf_region_info region = { .struct_size = sizeof(region) };

	if (pinbuf_region_of(ptr, &region) || region.memory != PINBUF_MEMORY_SHARED)
		return pb_fail(
			EOPNOTSUPP,
			"only shared regions can be dma-bufs, and %p is in none; make one with pinbuf_new_region()",
			ptr);
	if (region.backend != PINBUF_BACKEND_DEVICE)
		return pb_fail(
			EOPNOTSUPP,
			"only the module's regions can be dma-bufs; %s, and leave PINBUF_BACKEND unset",
			pb_remedy(PB_LOAD_MODULE));
	if (region.flags & PINBUF_REGION_HUGETLB)
		return pb_fail(EOPNOTSUPP,
			       "a hugetlb page cannot be a dma-buf; drop PINBUF_REGION_HUGETLB");
	if (!size || ((uintptr_t)ptr | size) % pb_page_size())
		return pb_fail(
			EINVAL,
			"%zu bytes at %p are not whole pages; export multiples of %zu, at one",
			size, ptr, pb_page_size());
	if (size > region.size - ((uintptr_t)ptr - (uintptr_t)region.base))
		return pb_fail(EINVAL,
			       "%zu bytes at %p leave their region, of %zu at %p; export less",
			       size, ptr, region.size, region.base);
	return 0;
}

int pinbuf_dmabuf_export_range(void *ptr, size_t size)
{
	struct pinbuf_ioc_export export = { .struct_size = sizeof(export), .size = size };
	struct pb_handle handle;
	int err = check_range(ptr, size);
	int dmabuf;

	if (!err)
		err = pb_handle_open(&handle, (uintptr_t)ptr, "a dma-buf");
	if (err)
		return err;
	if (size > handle.size) {
		pb_close(handle.fd);
		return pb_fail(EINVAL,
			       "a dma-buf cannot cross the end of a ring; export one half at most");
	}
	export.offset = handle.offset;
	dmabuf = ioctl(handle.fd, PINBUF_IOC_EXPORT, &export);
	pb_close(handle.fd);

	if (dmabuf >= 0)
		return dmabuf;
	if (errno == EACCES)
		return pb_fail(
			EACCES,
			"a device could write to this read-only region; export a copy, or have it sent writable");
	return pb_fail(errno, "cannot make a dma-buf of %zu bytes: %m; %s", size,
		       errno == ENOMEM ? "free some memory" :
					 "close some descriptors, or raise ulimit -n");
}

static int synchronize(int dmabuf, unsigned int access, uint64_t edge)
{
	struct dma_buf_sync sync = {
		.flags = edge | (access & PINBUF_DMABUF_READ ? DMA_BUF_SYNC_READ : 0) |
			 (access & PINBUF_DMABUF_WRITE ? DMA_BUF_SYNC_WRITE : 0),
	};

	if (!access || (access & ~ANY_ACCESS))
		return pb_fail(
			EINVAL,
			"access %#x is unknown; pass PINBUF_DMABUF_READ, PINBUF_DMABUF_WRITE or both",
			access);
	while (ioctl(dmabuf, DMA_BUF_IOCTL_SYNC, &sync)) {
		if (errno == EBADF || errno == ENOTTY)
			return pb_fail(
				EBADF,
				"descriptor %d is no dma-buf; pass one from pinbuf_dmabuf_export()",
				dmabuf);
		if (errno != EINTR && errno != EAGAIN)
			return pb_fail(errno,
				       "cannot synchronize a dma-buf: %m; see the kernel's log");
	}
	return 0;
}

int pinbuf_dmabuf_begin(int dmabuf, unsigned int access)
{
	return synchronize(dmabuf, access, DMA_BUF_SYNC_START);
}

int pinbuf_dmabuf_end(int dmabuf, unsigned int access)
{
	return synchronize(dmabuf, access, DMA_BUF_SYNC_END);
}
