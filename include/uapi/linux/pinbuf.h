/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note OR MIT */
/*
 * The interface of /dev/pinbuf.
 *
 * A region is memory that the module allocates; a pin holds memory that the caller already has.
 * Neither is swapped or moved. A descriptor owns each of them, and the last descriptor, mapping
 * or export to go frees it. Every new descriptor is close-on-exec.
 *
 * Each request takes a struct that starts with its own size and has one layout for 32 and 64
 * bits. Zero the struct, then fill in the fields that are not marked as output. A struct from a
 * newer header works as long as the part that the module does not know is zero, which it stays.
 * One from an older header works too. An older module refuses a newer flag before it does anything,
 * so to ask is the way to find out.
 *
 * Any request can fail with:
 *   EFAULT  the struct cannot be read or written
 *   EINVAL  the struct is too short, or has an unknown flag or a non-zero reserved field
 *   E2BIG   the struct is longer than a page, or its unknown tail is not zero
 *   ENOTTY  the request is unknown, or meant for another kind of descriptor
 *   EMFILE  the request returns a descriptor, and none is free
 *   EBUSY   the region is not yet full; see PINBUF_IOC_FILL
 */
#ifndef _UAPI_LINUX_PINBUF_H
#define _UAPI_LINUX_PINBUF_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define PINBUF_DEVICE_PATH "/dev/pinbuf"

/* What fstatfs() gives as f_type for a region or pin: check a stranger's descriptor with it. */
#define PINBUF_FS_MAGIC 0x70696e62 /* "pinb" */

/* The room for a name, with its terminating NUL. */
#define PINBUF_NAME_SIZE 64

/*
 * A region or pin describes itself in /proc/PID/maps and in the links of /proc/PID/fd:
 *
 *   pinbuf:region,id=7,size=4194304,huge=2097152,node=0,uid=1000,name=kv%20cache
 *
 * "pin" stands in place of "region" for a pin, and the numbers are those of struct
 * pinbuf_ioc_info. Each byte of the name outside [A-Za-z0-9._:/+-] is written as %XX. The name
 * stays last; more fields may come before it. No path can pose as this, as paths start with "/".
 * The ID and the sizes are 0 until a region is full.
 */
#define PINBUF_PROC_PREFIX "pinbuf:"

/**
 * enum pinbuf_ioc_limit - what stood in the way of a request
 * @PINBUF_REFUSED_NONE: no limit; errno says it all
 * @PINBUF_REFUSED_TOTAL: EDQUOT, /sys/module/pinbuf/parameters/max_total_bytes
 * @PINBUF_REFUSED_USER: EDQUOT, /sys/module/pinbuf/parameters/max_user_bytes
 * @PINBUF_REFUSED_MEMORY: ENOMEM, the machine's memory
 * @PINBUF_REFUSED_CGROUP: ENOMEM, memory.max of the caller's cgroup or of one above it
 * @PINBUF_REFUSED_PLACEMENT: ENOMEM, there is memory, but none that meets the placement flags
 * @PINBUF_REFUSED_SIZE: EFBIG, the largest region or pin, or the largest contiguous region
 */
enum pinbuf_ioc_limit {
	PINBUF_REFUSED_NONE = 0,
	PINBUF_REFUSED_TOTAL = 1,
	PINBUF_REFUSED_USER = 2,
	PINBUF_REFUSED_MEMORY = 3,
	PINBUF_REFUSED_CGROUP = 4,
	PINBUF_REFUSED_PLACEMENT = 5,
	PINBUF_REFUSED_SIZE = 6,
};

/**
 * struct pinbuf_ioc_refusal - why a request failed; written although it did
 * @limit: an enum pinbuf_ioc_limit
 * @reserved: zero
 * @value: the limit, in bytes; for a placement, how many bytes could be placed
 * @used: how much of the limit was in use without this request, in bytes; else zero
 */
struct pinbuf_ioc_refusal {
	__u32 limit;
	__u32 reserved;
	__aligned_u64 value;
	__aligned_u64 used;
};

/**
 * enum pinbuf_ioc_create_flags - where the pages of a region lie, and when they come
 * @PINBUF_CREATE_CONTIGUOUS: in one physical extent, of at most one huge page
 * @PINBUF_CREATE_BELOW_4G: at physical addresses that fit 32 bits
 * @PINBUF_CREATE_HUGE: on huge pages only; the size is rounded up to them
 * @PINBUF_CREATE_NODE_PREFERRED: on the given node while it has room
 * @PINBUF_CREATE_NODE_STRICT: on the given node only; excludes the flag above
 * @PINBUF_CREATE_EMPTY: only charge the caps, and leave the pages to PINBUF_IOC_FILL. Since 1.2.
 *
 * Without flags, each whole huge page of the region is a huge page if one can be had, and the
 * caller's memory policy picks the node.
 */
enum pinbuf_ioc_create_flags {
	PINBUF_CREATE_CONTIGUOUS = 1 << 0,
	PINBUF_CREATE_BELOW_4G = 1 << 1,
	PINBUF_CREATE_HUGE = 1 << 2,
	PINBUF_CREATE_NODE_PREFERRED = 1 << 3,
	PINBUF_CREATE_NODE_STRICT = 1 << 4,
	PINBUF_CREATE_EMPTY = 1 << 5,
};

/**
 * struct pinbuf_ioc_create - PINBUF_IOC_CREATE: allocate a zeroed region
 * @struct_size: sizeof(struct pinbuf_ioc_create)
 * @flags: enum pinbuf_ioc_create_flags
 * @size: bytes wanted; on success, that rounded up to pages
 * @alignment: zero, or a power of two. mmap() puts the region's start at a multiple of it unless
 *	given MAP_FIXED. Mappings of a huge page or more are aligned to one in any case.
 * @node: the NUMA node, with one of the node flags; else zero
 * @reserved: zero
 * @name: any bytes up to a NUL, for /proc
 * @refusal: output
 *
 * On the device, opened for writing. Returns the region's descriptor, to be mapped MAP_SHARED.
 *
 * Errors: EINVAL (size 0, a bad alignment, no NUL in the name), ENODEV (no such node, or it has
 * no memory), EBADF (the device is open read-only), EINTR (killed), and those of enum
 * pinbuf_ioc_limit.
 */
struct pinbuf_ioc_create {
	__u32 struct_size;
	__u32 flags;
	__aligned_u64 size;
	__aligned_u64 alignment;
	__u32 node;
	__u32 reserved;
	char name[PINBUF_NAME_SIZE];
	struct pinbuf_ioc_refusal refusal;
};

/**
 * struct pinbuf_ioc_fill - PINBUF_IOC_FILL: give part of an empty region its zeroed pages
 * @struct_size: sizeof(struct pinbuf_ioc_fill)
 * @flags: zero
 * @offset: the part's start, a multiple of the huge page size
 * @size: its length, not 0: a multiple of that too, unless the part ends where the region does
 * @refusal: output
 *
 * On a region made with PINBUF_CREATE_EMPTY. Threads may fill parts at once and in any order, each
 * under its own memory policy; the creator's cgroup is charged. The last fill to end publishes the
 * region. Until then mmap() and all other requests fail with EBUSY.
 *
 * A fill that meets a limit ends the region: its pages and its charge are given back at once, and
 * every fill that has yet to get a page, or comes later, fails with the same error and refusal.
 *
 * Errors that change nothing: EINVAL (the part is empty, misaligned or not inside), EEXIST (some of
 * it has been asked for before), EOPNOTSUPP (a pin). Errors that end the region: ECANCELED (a
 * filler was killed, or the creator's cgroup removed), and those of enum pinbuf_ioc_limit.
 */
struct pinbuf_ioc_fill {
	__u32 struct_size;
	__u32 flags;
	__aligned_u64 offset;
	__aligned_u64 size;
	struct pinbuf_ioc_refusal refusal;
};

/**
 * enum pinbuf_ioc_pin_flags - what a pin is for
 * @PINBUF_PIN_READ_ONLY: for reading a file's own pages, which are never dirtied. The range must be
 *	mapped MAP_SHARED from regular files, in a way that can never be made writable, as from a
 *	descriptor that is open O_RDONLY. A user is charged once for a page, however many of their
 *	pins of this kind hold it; each pin also for the whole pages of its list, at a pointer for
 *	each page. Since 1.2.
 */
enum pinbuf_ioc_pin_flags {
	PINBUF_PIN_READ_ONLY = 1 << 0,
};

/**
 * struct pinbuf_ioc_pin - PINBUF_IOC_PIN: pin the caller's memory where it is
 * @struct_size: sizeof(struct pinbuf_ioc_pin)
 * @flags: enum pinbuf_ioc_pin_flags
 * @address: the start, page-aligned
 * @size: bytes, a multiple of the page size
 * @name: any bytes up to a NUL, for /proc
 * @refusal: output
 *
 * On the device, opened for writing. Faults the range in, pins it and returns the pin's descriptor.
 * Without flags that is for writing; such pins may overlap, and each is charged. To pin part of a
 * large page keeps all of it in memory, so all of it is charged. A pin holds pages, not addresses:
 * once the range is unmapped or discarded, or the file behind it truncated, the pages stay pinned
 * but the caller has others.
 *
 * A mapping of the descriptor (PROT_NONE; one page is enough) holds the pin too. It
 * never becomes accessible, and a forked child does not get it.
 *
 * Errors: EINVAL (size 0, misaligned, the end overflows, no NUL in the name), EFAULT (not mapped,
 * not open to that access, or past a file's end), EOPNOTSUPP (for writing, a shared mapping of
 * anything but shmem or hugetlbfs; for reading, any mapping but those above), EMLINK (the user has
 * 4,096 read-only pins of one page), EBADF, EINTR, ENOMEM, and those of enum pinbuf_ioc_limit.
 */
struct pinbuf_ioc_pin {
	__u32 struct_size;
	__u32 flags;
	__aligned_u64 address;
	__aligned_u64 size;
	char name[PINBUF_NAME_SIZE];
	struct pinbuf_ioc_refusal refusal;
};

/**
 * struct pinbuf_ioc_find - PINBUF_IOC_FIND: get a descriptor back from a mapping
 * @struct_size: sizeof(struct pinbuf_ioc_find)
 * @flags: zero
 * @address: any byte of the caller's mapping of a region, or of a pin's PROT_NONE mapping
 * @offset: output, the offset of that byte in the region
 *
 * On the device. Returns a duplicate of the descriptor that was mapped, even if that has been
 * closed: a mapping that can never be made writable gives a read-only one.
 *
 * Errors: ENOENT (no such mapping), EINTR.
 */
struct pinbuf_ioc_find {
	__u32 struct_size;
	__u32 flags;
	__aligned_u64 address;
	__aligned_u64 offset;
};

/**
 * struct pinbuf_ioc_device_info - PINBUF_IOC_DEVICE_INFO: the caps and their use
 * @struct_size: sizeof(struct pinbuf_ioc_device_info)
 * @flags: zero
 * @max_total_bytes: output, as is all below but @cgroup: the cap on all users together
 * @max_user_bytes: the cap on each user, at most @max_total_bytes
 * @max_region_bytes: the largest region or pin
 * @huge_page_bytes: the size of a huge page
 * @total_bytes: charged to all users
 * @user_bytes: charged to the caller's real user ID
 * @peak_bytes: the most that @total_bytes has been
 * @huge_bytes: bytes of live regions and pins that lie on huge pages
 * @lingering_bytes: the part of @total_bytes whose regions are gone while I/O still holds the pages
 * @regions: live regions
 * @pins: live pins
 * @exports: live dma-bufs
 * @refusals: requests that have met an enum pinbuf_ioc_limit
 * @cache_bytes: page cache that pins hold, each page counted once. MemAvailable and a cgroup's
 *	memory.stat take it for cache that could be dropped, so subtract it from those. Since 1.2.
 * @cgroup_cache_bytes: the part of it that is charged to @cgroup or to one below that
 * @cgroup: zero, or the inode number of the directory of the caller's memory cgroup or of one
 *	above it
 *
 * On the device.
 *
 * Errors: ENOENT (@cgroup is none of those), E2BIG (it is not zero, and the module is older).
 */
struct pinbuf_ioc_device_info {
	__u32 struct_size;
	__u32 flags;
	__aligned_u64 max_total_bytes;
	__aligned_u64 max_user_bytes;
	__aligned_u64 max_region_bytes;
	__aligned_u64 huge_page_bytes;
	__aligned_u64 total_bytes;
	__aligned_u64 user_bytes;
	__aligned_u64 peak_bytes;
	__aligned_u64 huge_bytes;
	__aligned_u64 lingering_bytes;
	__aligned_u64 regions;
	__aligned_u64 pins;
	__aligned_u64 exports;
	__aligned_u64 refusals;
	__aligned_u64 cache_bytes;
	__aligned_u64 cgroup_cache_bytes;
	__aligned_u64 cgroup;
};

/**
 * enum pinbuf_ioc_info_state - what a descriptor stands for
 * @PINBUF_STATE_PIN: a pin, not a region
 * @PINBUF_STATE_READ_ONLY: this descriptor gives no write access, or the pin is for reading
 */
enum pinbuf_ioc_info_state {
	PINBUF_STATE_PIN = 1 << 0,
	PINBUF_STATE_READ_ONLY = 1 << 1,
};

/**
 * struct pinbuf_ioc_info - PINBUF_IOC_INFO: describe a region or pin
 * @struct_size: sizeof(struct pinbuf_ioc_info)
 * @flags: zero
 * @id: output, as is all below: never 0, and never used again while the module stays loaded
 * @size: bytes
 * @huge_bytes: how many of them lie on huge pages
 * @charged_bytes: what it added to the use of the caps
 * @alignment: as asked for, or the page size if that is more
 * @create_flags: enum pinbuf_ioc_create_flags, as asked for, but for PINBUF_CREATE_EMPTY
 * @state: enum pinbuf_ioc_info_state
 * @node: the NUMA node of all its pages, or -1 if they lie on several
 * @uid: the user who is charged
 * @name: as given, padded with NULs
 *
 * On a region or pin.
 */
struct pinbuf_ioc_info {
	__u32 struct_size;
	__u32 flags;
	__aligned_u64 id;
	__aligned_u64 size;
	__aligned_u64 huge_bytes;
	__aligned_u64 charged_bytes;
	__aligned_u64 alignment;
	__u32 create_flags;
	__u32 state;
	__s32 node;
	__u32 uid;
	char name[PINBUF_NAME_SIZE];
};

/**
 * struct pinbuf_ioc_extent - a physically contiguous run of bytes
 * @address: physical, which is not a bus address behind an IOMMU
 * @size: bytes
 */
struct pinbuf_ioc_extent {
	__aligned_u64 address;
	__aligned_u64 size;
};

/**
 * struct pinbuf_ioc_extents - PINBUF_IOC_EXTENTS: where a range lies in physical memory
 * @struct_size: sizeof(struct pinbuf_ioc_extents)
 * @flags: zero
 * @offset: the range's first byte; any alignment
 * @size: its length, not 0
 * @extents: points to an array of struct pinbuf_ioc_extent, filled in order, neighbours merged
 * @capacity: the array's length; may be 0
 * @count: output, how many extents the range has. No more than @capacity are written.
 *
 * On a region or pin.
 *
 * Errors: EPERM (the caller lacks CAP_SYS_ADMIN), EINVAL (the range is empty or not inside).
 */
struct pinbuf_ioc_extents {
	__u32 struct_size;
	__u32 flags;
	__aligned_u64 offset;
	__aligned_u64 size;
	__aligned_u64 extents;
	__aligned_u64 capacity;
	__aligned_u64 count;
};

/**
 * struct pinbuf_ioc_export - PINBUF_IOC_EXPORT: make a dma-buf of part of a region
 * @struct_size: sizeof(struct pinbuf_ioc_export)
 * @flags: zero
 * @offset: the part's start, page-aligned
 * @size: its length, a multiple of the page size and not 0
 *
 * On a region. Returns the dma-buf's descriptor, which reaches only that part, keeps the whole
 * region alive and takes mmap() and DMA_BUF_IOCTL_SYNC.
 *
 * Errors: EINVAL (the part is empty, misaligned or not inside), EACCES (a read-only descriptor),
 * EOPNOTSUPP (a pin), ENOMEM.
 */
struct pinbuf_ioc_export {
	__u32 struct_size;
	__u32 flags;
	__aligned_u64 offset;
	__aligned_u64 size;
};

/**
 * struct pinbuf_ioc_read_only - PINBUF_IOC_READ_ONLY: get a descriptor that cannot write
 * @struct_size: sizeof(struct pinbuf_ioc_read_only)
 * @flags: zero
 *
 * On a region. Returns a descriptor for the same bytes that cannot be mapped writable, pinned for
 * writing, exported or reopened. Other descriptors and mappings keep their rights. Each is a new
 * open file description, with locks of its own.
 *
 * Since 1.2 it can be mapped MAP_PRIVATE, for a view in which a write copies the page. The copy is
 * ordinary memory, and no device that was given the region sees it. Locking such a view while it
 * is writable copies all of it, even with MLOCK_ONFAULT.
 *
 * Errors: EOPNOTSUPP (a pin), ENOMEM.
 */
struct pinbuf_ioc_read_only {
	__u32 struct_size;
	__u32 flags;
};

/* The numbers hold no size, so that they stay the same when a struct grows. */
#define PINBUF_IOC_TYPE 0xBD

#define PINBUF_IOC_CREATE _IO(PINBUF_IOC_TYPE, 0x00)
#define PINBUF_IOC_PIN _IO(PINBUF_IOC_TYPE, 0x01)
#define PINBUF_IOC_FIND _IO(PINBUF_IOC_TYPE, 0x02)
#define PINBUF_IOC_DEVICE_INFO _IO(PINBUF_IOC_TYPE, 0x03)

#define PINBUF_IOC_INFO _IO(PINBUF_IOC_TYPE, 0x10)
#define PINBUF_IOC_EXTENTS _IO(PINBUF_IOC_TYPE, 0x11)
#define PINBUF_IOC_EXPORT _IO(PINBUF_IOC_TYPE, 0x12)
#define PINBUF_IOC_READ_ONLY _IO(PINBUF_IOC_TYPE, 0x13)
#define PINBUF_IOC_FILL _IO(PINBUF_IOC_TYPE, 0x14)

#endif /* _UAPI_LINUX_PINBUF_H */
