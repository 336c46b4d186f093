/* SPDX-License-Identifier: MIT */
/* Handing memory to devices: physical extents for drivers in user space, dma-bufs for the rest. */
#ifndef PINBUF_DMA_H
#define PINBUF_DMA_H

#include <pinbuf/base.h>

PINBUF_BEGIN_DECLS

/**
 * struct pinbuf_extent - a physically contiguous run of bytes
 * @address: physical. A device behind an IOMMU that translates needs another address.
 * @size: its bytes, never 0
 */
struct pinbuf_extent {
	uint64_t address;
	uint64_t size;
};

/**
 * pinbuf_extents() - find where a range lies in physical memory
 * @ptr: its first byte, at any alignment
 * @size: its length; an empty range has no extents
 * @extents: receives them in the order of the bytes, neighbours merged; NULL to count them only
 * @capacity: the length of @extents
 * @count: receives how many the range has
 *
 * The module must be pinning every byte, through any mix of regions and pinbuf_pin(). mlock(),
 * io_uring and PINBUF_HOOK_PINS are not enough. The extents hold until that memory is freed or
 * unpinned.
 *
 * Return: 0; -ENOSPC if there are more than @capacity, with @extents full and @count set; -EFAULT
 * for memory that the module does not pin; -EPERM without CAP_SYS_ADMIN; -EINVAL; or an error of
 * pinbuf_get_device_info().
 */
int pinbuf_extents(const void *ptr, size_t size, struct pinbuf_extent *extents, size_t capacity,
		   size_t *count);

/**
 * pinbuf_extents_of() - find where a buffer lies in physical memory
 * @buf: the buffer; a lazy one is loaded first
 * @extents: as for pinbuf_extents()
 * @capacity: as for pinbuf_extents()
 * @count: as for pinbuf_extents()
 *
 * Return: as pinbuf_extents(), or an error of pinbuf_data().
 */
int pinbuf_extents_of(struct pinbuf *buf, struct pinbuf_extent *extents, size_t capacity,
		      size_t *count);

/**
 * pinbuf_dmabuf_export() - make a dma-buf of a region, or of a part of it
 * @buf: a shared buffer from pinbuf_new_region() or another process, or a slice of one. A slice
 *       starts at a page boundary, and ends at one or where the whole buffer does.
 *
 * The dma-buf reaches the pages of @buf and no others. It keeps the whole region pinned and
 * charged, even after the buffer and the process have gone.
 *
 * Return: a descriptor for the caller to close; -EOPNOTSUPP for a heap's buffer, private memory, a
 * hugetlb page or a region that is not the module's; -EACCES for a read-only buffer; -EINVAL if
 * @buf is empty or misaligned; -EMFILE; -ENOMEM; or an error of pinbuf_get_device_info().
 */
int pinbuf_dmabuf_export(struct pinbuf *buf);

/**
 * pinbuf_dmabuf_export_range() - make a dma-buf of whole pages of any shared region
 * @ptr: the first byte, page-aligned
 * @size: the length, a multiple of the page size and not 0
 *
 * This takes the regions of a heap too, as a hook needs. The heap does not know of the dma-buf, so
 * a block that is freed is reused while importers can still reach it.
 *
 * Return: as pinbuf_dmabuf_export(); -EINVAL too if the range leaves its region.
 */
int pinbuf_dmabuf_export_range(void *ptr, size_t size);

/**
 * enum pinbuf_dmabuf_access - what the CPU does with the bytes of a dma-buf
 * @PINBUF_DMABUF_READ: it reads them
 * @PINBUF_DMABUF_WRITE: it writes them
 */
enum pinbuf_dmabuf_access {
	PINBUF_DMABUF_READ = 1 << 0,
	PINBUF_DMABUF_WRITE = 1 << 1,
};

/**
 * pinbuf_dmabuf_begin() - get the bytes of a dma-buf ready for the CPU
 * @dmabuf: a descriptor from any exporter
 * @access: one or both of enum pinbuf_dmabuf_access
 *
 * This waits for the fences that importers have put on the dma-buf, and makes what their devices
 * wrote visible, through the buffer's own address as well. It excludes no one.
 *
 * Return: 0; -EBADF if @dmabuf is no dma-buf; -EINVAL; or the exporter's error.
 */
int pinbuf_dmabuf_begin(int dmabuf, unsigned int access);

/**
 * pinbuf_dmabuf_end() - hand the bytes of a dma-buf back to devices
 * @dmabuf: as given to pinbuf_dmabuf_begin()
 * @access: as given to pinbuf_dmabuf_begin()
 *
 * Return: as pinbuf_dmabuf_begin().
 */
int pinbuf_dmabuf_end(int dmabuf, unsigned int access);

PINBUF_END_DECLS

#endif
