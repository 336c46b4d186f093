/* SPDX-License-Identifier: GPL-2.0 */
/* The device's requests as plain calls. Each returns what the ioctl does, or -errno. */
#ifndef SELFTESTS_KMOD_REQUESTS_H
#define SELFTESTS_KMOD_REQUESTS_H

#include <errno.h>
#include <linux/pinbuf.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#define KIB 1024ULL
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
#define PAGE ((uint64_t)getpagesize())
/* What one page table maps. */
#define HUGE_PAGE (PAGE * (PAGE / 8))

/* The argument of a request, with its size filled in: ARGS(create, .size = PAGE). */
#define ARGS(name, ...) \
	((struct pinbuf_ioc_##name){ .struct_size = sizeof(struct pinbuf_ioc_##name), __VA_ARGS__ })

/* A system call's result as the kernel gave it. */
static inline long checked(long result)
{
	return result < 0 ? -errno : result;
}

static inline int request(int fd, unsigned long cmd, void *args)
{
	return (int)checked(ioctl(fd, cmd, args));
}

static inline int create_placed(int device, uint64_t size, uint32_t flags, uint32_t node)
{
	return request(device, PINBUF_IOC_CREATE,
		       &ARGS(create, .size = size, .flags = flags, .node = node));
}

static inline int create(int device, uint64_t size)
{
	return create_placed(device, size, 0, 0);
}

static inline int create_empty(int device, uint64_t size)
{
	return create_placed(device, size, PINBUF_CREATE_EMPTY, 0);
}

static inline int fill(int region, uint64_t offset, uint64_t size)
{
	return request(region, PINBUF_IOC_FILL, &ARGS(fill, .offset = offset, .size = size));
}

static inline int pin(int device, const void *start, uint64_t size)
{
	return request(device, PINBUF_IOC_PIN,
		       &ARGS(pin, .address = (uintptr_t)start, .size = size));
}

static inline int pin_for_reading(int device, const void *start, uint64_t size)
{
	return request(device, PINBUF_IOC_PIN,
		       &ARGS(pin, .flags = PINBUF_PIN_READ_ONLY, .address = (uintptr_t)start,
			     .size = size));
}

static inline int find(int device, const void *address)
{
	return request(device, PINBUF_IOC_FIND, &ARGS(find, .address = (uintptr_t)address));
}

static inline int export_part(int region, uint64_t offset, uint64_t size)
{
	return request(region, PINBUF_IOC_EXPORT, &ARGS(export, .offset = offset, .size = size));
}

static inline int read_only(int region)
{
	return request(region, PINBUF_IOC_READ_ONLY, &ARGS(read_only));
}

/* The two queries give zeros if they fail. */

static inline struct pinbuf_ioc_info info_of(int fd)
{
	struct pinbuf_ioc_info info = ARGS(info);

	request(fd, PINBUF_IOC_INFO, &info);
	return info;
}

static inline struct pinbuf_ioc_device_info counters(int device)
{
	struct pinbuf_ioc_device_info info = ARGS(device_info);

	request(device, PINBUF_IOC_DEVICE_INFO, &info);
	return info;
}

/* Returns the number of extents. */
static inline long extents(int fd, uint64_t offset, uint64_t size, struct pinbuf_ioc_extent *out,
			   uint64_t capacity)
{
	struct pinbuf_ioc_extents args = ARGS(extents, .offset = offset, .size = size,
					      .extents = (uintptr_t)out, .capacity = capacity);

	return request(fd, PINBUF_IOC_EXTENTS, &args) ?: (long)args.count;
}

/* The mapping calls give NULL if they fail. */

static inline unsigned char *map_as(int fd, uint64_t offset, uint64_t size, int prot, int flags)
{
	void *start = mmap(NULL, size, prot, flags, fd, (off_t)offset);

	return start == MAP_FAILED ? NULL : start;
}

static inline unsigned char *map(int fd, uint64_t size)
{
	return map_as(fd, 0, size, PROT_READ | PROT_WRITE, MAP_SHARED);
}

/* Anonymous memory that is aligned to a huge page, with MADV_HUGEPAGE or MADV_NOHUGEPAGE. */
static inline unsigned char *map_anonymous(uint64_t size, int advice)
{
	unsigned char *start, *room = map_as(-1, 0, size + HUGE_PAGE, PROT_READ | PROT_WRITE,
					     MAP_PRIVATE | MAP_ANONYMOUS);

	if (!room)
		return NULL;
	start = room + (-(uintptr_t)room & (HUGE_PAGE - 1));
	munmap(room, start - room);
	munmap(start + size, room + HUGE_PAGE - start);
	madvise(start, size, advice);
	return start;
}

#endif
