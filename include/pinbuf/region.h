/* SPDX-License-Identifier: MIT */
/* Regions, the page-aligned ranges that the kernel hands out, and pinning in place. */
#ifndef PINBUF_REGION_H
#define PINBUF_REGION_H

#include <pinbuf/base.h>
#include <pinbuf/settings.h>

PINBUF_BEGIN_DECLS

/**
 * enum pinbuf_memory - what a forked child sees of a region
 * @PINBUF_MEMORY_DEFAULT: private for a heap, shared for a region of its own
 * @PINBUF_MEMORY_SHARED: the same bytes, as with MAP_SHARED
 * @PINBUF_MEMORY_PRIVATE: a pageable copy, as with malloc()
 */
enum pinbuf_memory {
	PINBUF_MEMORY_DEFAULT,
	PINBUF_MEMORY_SHARED,
	PINBUF_MEMORY_PRIVATE,
};

/**
 * enum pinbuf_region_flags - options for a region, or for all regions of a heap
 * @PINBUF_REGION_NO_INHERIT: a forked child does not get it, which makes fork() cheap
 * @PINBUF_REGION_SHAREABLE: it keeps a descriptor, so that it can be sent; not for heaps
 * @PINBUF_REGION_HUGE: huge pages (2 MiB; 32 MiB where a page is 16 KiB), or fail
 * @PINBUF_REGION_CONTIGUOUS: physically contiguous; a huge page at most; needs the module
 * @PINBUF_REGION_BELOW_4G: physical addresses below 4 GiB; needs the module
 * @PINBUF_REGION_NODE_PREFERRED: on the given NUMA node if it has room
 * @PINBUF_REGION_NODE_STRICT: on the given NUMA node, or fail
 * @PINBUF_REGION_READ_ONLY: only reported, never asked for: it was received without write access
 * @PINBUF_REGION_NO_DUMP: it is left out of core files
 * @PINBUF_REGION_HUGETLB: physically contiguous, up to 1 GiB. It takes the smallest hugetlb page that
 *                         holds it, from the administrator's pool, and that whole page counts against
 *                         every limit. Needs the module; not for heaps, sending or dma-bufs.
 * @PINBUF_REGION_RING: mapped twice, back to back, so that a record may cross its end. The size must
 *                      be whole pages; the buffer and the region are twice as long. Not for heaps.
 * @PINBUF_REGION_BEST_EFFORT: the best guarantee there is, whatever PINBUF_REQUIRE says
 * @PINBUF_REGION_NO_PIN: the same, but locked at most, whatever PINBUF_BACKEND says. A fork copies
 *                        private pages that are pinned, and none of these.
 */
enum pinbuf_region_flags {
	PINBUF_REGION_NO_INHERIT = 1 << 0,
	PINBUF_REGION_SHAREABLE = 1 << 1,
	PINBUF_REGION_HUGE = 1 << 2,
	PINBUF_REGION_CONTIGUOUS = 1 << 3,
	PINBUF_REGION_BELOW_4G = 1 << 4,
	PINBUF_REGION_NODE_PREFERRED = 1 << 5,
	PINBUF_REGION_NODE_STRICT = 1 << 6,
	PINBUF_REGION_READ_ONLY = 1 << 7,
	PINBUF_REGION_NO_DUMP = 1 << 8,
	PINBUF_REGION_HUGETLB = 1 << 9,
	PINBUF_REGION_RING = 1 << 10,
	PINBUF_REGION_BEST_EFFORT = 1 << 11,
	PINBUF_REGION_NO_PIN = 1 << 12,
};

/**
 * struct pinbuf_region_info - a region
 * @struct_size: sizeof(struct pinbuf_region_info)
 * @base: its first byte
 * @size: its length, in whole pages
 * @guarantee: what it has now
 * @backend: the one that made or received it, so never PINBUF_BACKEND_AUTO
 * @memory: shared or private
 * @flags: of enum pinbuf_region_flags
 */
struct pinbuf_region_info {
	size_t struct_size;
	void *base;
	size_t size;
	enum pinbuf_guarantee guarantee;
	enum pinbuf_backend backend;
	enum pinbuf_memory memory;
	unsigned int flags;
};

/**
 * pinbuf_region_of() - describe the region around an address
 * @ptr: any byte of a region, in a live block or not
 * @info: receives the description
 *
 * Return: 0, or -ENOENT.
 */
int pinbuf_region_of(const void *ptr, struct pinbuf_region_info *info);

/**
 * pinbuf_huge_bytes() - count the bytes of a range that are mapped as huge pages
 * @ptr: the start of the range, in any memory
 * @size: its length
 * @bytes: receives the count
 *
 * This reads /proc/self/smaps, so it is for reports and not for hot paths. The kernel counts by
 * mapping: for a part of one, the result is that part's share.
 *
 * Return: 0, or the error from reading /proc.
 */
int pinbuf_huge_bytes(const void *ptr, size_t size, size_t *bytes);

/**
 * pinbuf_pin() - pin the caller's own memory where it is
 * @ptr: the start; the pages that the range touches are pinned whole
 * @size: the length, not 0
 *
 * The module and io_uring take writable anonymous and shmem memory, and count it against their
 * limits; the fallback uses mlock(). Ranges may overlap or repeat: a page stays pinned until the
 * last range over it is unpinned. Unpin memory before unmapping or freeing it. A forked child has
 * no pins. Without the module, unpinning also undoes the caller's own mlock() of those pages.
 *
 * Return: 0; -EFAULT for memory that cannot be pinned; -ENOMEM at a limit; -ENODEV if the
 * required guarantee cannot be had here; -EINVAL.
 */
int pinbuf_pin(void *ptr, size_t size);

/**
 * pinbuf_unpin() - undo one pinbuf_pin()
 * @ptr: as given to pinbuf_pin()
 * @size: as given to pinbuf_pin()
 *
 * Return: 0, or -ENOENT if no such range is pinned.
 */
int pinbuf_unpin(void *ptr, size_t size);

/**
 * struct pinbuf_room - how much more memory the calling thread can get
 * @struct_size: sizeof(struct pinbuf_room)
 * @bytes: about the largest region that would be granted, under every limit: those below, the
 *	module's caps or "ulimit -l", and PINBUF_LIMIT
 * @limited_by: names the limit that bounds @bytes, for people to read; never to be freed
 * @memory_bytes: the room for ordinary memory: what is free or can be reclaimed on the machine, on
 *	the allowed NUMA nodes and in each cgroup, less a margin
 * @cgroup_limit: the lowest memory.max or memory.high of those cgroups, or PINBUF_UNLIMITED
 */
struct pinbuf_room {
	size_t struct_size;
	uint64_t bytes;
	const char *limited_by;
	uint64_t memory_bytes;
	uint64_t cgroup_limit;
};

/**
 * pinbuf_get_room() - estimate the room that is left, as to size a cache
 * @room: receives it
 *
 * This reserves nothing, and others may take the room at any moment. What the heaps hold counts as
 * used, even if it is idle. The call reads several files under /proc and /sys.
 *
 * Return: 0; -EINVAL if a setting is bad; -ENODEV or -EACCES if the back end cannot be had.
 */
int pinbuf_get_room(struct pinbuf_room *room);

/**
 * struct pinbuf_device_info - the module's caps and what counts against them, in bytes
 * @struct_size: sizeof(struct pinbuf_device_info)
 * @total_limit: the cap on all users together
 * @total_bytes: what they hold
 * @user_limit: the cap on each user
 * @user_bytes: what this user holds
 */
struct pinbuf_device_info {
	size_t struct_size;
	uint64_t total_limit;
	uint64_t total_bytes;
	uint64_t user_limit;
	uint64_t user_bytes;
};

/**
 * pinbuf_get_device_info() - ask the module for its caps, whichever back end is chosen
 * @info: receives them
 *
 * Return: 0; -ENODEV if the module is not loaded; -EACCES if this user may not open it.
 */
int pinbuf_get_device_info(struct pinbuf_device_info *info);

PINBUF_END_DECLS

#endif
