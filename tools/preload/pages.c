// SPDX-License-Identifier: MIT
/*
 * What a program may do to the pages of a block from malloc(). Each call keeps the pages pinned
 * where it can, and otherwise has the heap give them up first. Other memory is passed on.
 */
#include <errno.h>
#include <stdarg.h>
#include <string.h>

#include <pinbuf/pinbuf.h>

#include "bypass.h"
#include "marks.h"
#include "pinned.h"
#include "system.h"

/* Newer than some headers. */
enum {
	ADVICE_COLD = 20,
	ADVICE_PAGEOUT = 21,
	ADVICE_POPULATE_WRITE = 23,
	ADVICE_DONTNEED_LOCKED = 24,
	ADVICE_GUARD_INSTALL = 102,
};

static size_t whole_pages(size_t size)
{
	return size + -size % getpagesize();
}

/* Whether the program names bytes of a private heap, all in one region. It takes no lock. */
static bool find_region(const void *start, size_t size, struct pinbuf_region_info *region)
{
	region->struct_size = sizeof(*region);
	return !bypass_depth && size && pinbuf_in_heap(start) && !pinbuf_region_of(start, region) &&
	       region->memory == PINBUF_MEMORY_PRIVATE &&
	       size <= region->size - ((const char *)start - (const char *)region->base);
}

/* The same for a call that the kernel refuses unless @start is that of a page. */
static bool are_our_pages(const void *start, size_t size)
{
	struct pinbuf_region_info region;

	return find_region(start, size, &region) && !((uintptr_t)start % getpagesize());
}

static bool give_up_if_ours(const void *start, size_t size)
{
	return are_our_pages(start, size) && !BYPASSED(pinbuf_unpin_region(start));
}

EXPORT int mprotect(void *addr, size_t len, int prot)
{
	if (are_our_pages(addr, len))
		note_mark(MARK_PROTECTION);
	return the_system()->mprotect(addr, len, prot);
}

/* Dropping the pages would leave the pin, and any device, with the old ones. */
static bool clear_in_place(void *start, size_t size)
{
	const int saved_errno = errno;
	bool writable = !may_have_mark(MARK_PROTECTION) ||
			!the_system()->madvise(start, size, ADVICE_POPULATE_WRITE);

	if (writable)
		memset(start, 0, whole_pages(size));
	errno = saved_errno;
	return writable;
}

/* True if nothing is left for the kernel to do. */
static bool take_advice(void *start, size_t size, int advice, bool pinned)
{
	switch (advice) {
	case MADV_DONTFORK:
		note_mark(MARK_DONTFORK);
		return false;
	case MADV_WIPEONFORK:
		note_mark(MARK_WIPEONFORK);
		return false;
	case MADV_DONTDUMP:
		note_mark(MARK_DONTDUMP);
		return false;
	case MADV_FREE:
	case MADV_MERGEABLE:
	case ADVICE_COLD:
	case ADVICE_PAGEOUT:
		/* The kernel is free to ignore these too. */
		return pinned;
	case MADV_DONTNEED:
	case ADVICE_DONTNEED_LOCKED:
		if (!pinned || clear_in_place(start, size))
			return pinned;
		give_up_if_ours(start, size);
		return false;
	case ADVICE_GUARD_INSTALL:
		give_up_if_ours(start, size);
		return false;
	default:
		return false;
	}
}

EXPORT int madvise(void *addr, size_t len, int advice)
{
	struct pinbuf_region_info region;

	if (find_region(addr, len, &region) && !((uintptr_t)addr % getpagesize()) &&
	    take_advice(addr, len, advice, region.guarantee != PINBUF_PAGEABLE))
		return 0;
	return the_system()->madvise(addr, len, advice);
}

EXPORT int mlock(const void *addr, size_t len)
{
	struct pinbuf_region_info region;
	int result = the_system()->mlock(addr, len);

	/* Without the module, the heap's idle memory takes from the program's "ulimit -l". */
	if (result && errno == ENOMEM && pinned_trim())
		result = the_system()->mlock(addr, len);
	if (!result && find_region(addr, len, &region))
		note_mark(MARK_LOCK);
	return result;
}

EXPORT int munlock(const void *addr, size_t len)
{
	struct pinbuf_region_info region;

	if (find_region(addr, len, &region) && needs_mlock(&region))
		return 0;
	return the_system()->munlock(addr, len);
}

static int lock_again(const struct pinbuf_info *block, void *last_base)
{
	struct pinbuf_region_info region = { .struct_size = sizeof(region) };

	if (block->heap && block->guarantee == PINBUF_LOCKED &&
	    !pinbuf_region_of(block->base, &region) && region.base != *(void **)last_base) {
		*(void **)last_base = region.base;
		if (the_system()->mlock(region.base, region.size))
			pinbuf_unpin_region(region.base);
	}
	return 0;
}

EXPORT int munlockall(void)
{
	void *last_base = NULL;
	int result;

	/* The walk finds only regions with a block. */
	pinned_trim();
	result = the_system()->munlockall();
	if (!result)
		BYPASSED(pinbuf_walk(lock_again, &last_base));
	return result;
}

EXPORT void *mmap64(void *addr, size_t len, int prot, int flags, int fd, off64_t offset)
{
	if (flags & MAP_FIXED)
		give_up_if_ours(addr, len);
	return the_system()->mmap64(addr, len, prot, flags, fd, offset);
}

#ifdef __LP64__
/* The same call, under the name that this build's headers hide. */
EXPORT __typeof__(mmap64) plain_mmap __asm__("mmap")
	__attribute__((alias("mmap64"), nothrow, leaf));
#endif

/* The next two leave no hole in a region. */
EXPORT int munmap(void *addr, size_t len)
{
	if (!give_up_if_ours(addr, len))
		return the_system()->munmap(addr, len);
	return -(the_system()->mmap64(addr, len, PROT_NONE, PLUG_FLAGS | MAP_FIXED, -1, 0) ==
		 MAP_FAILED);
}

EXPORT void *mremap(void *addr, size_t old_len, size_t new_len, int flags, ...)
{
	bool ours = give_up_if_ours(addr, old_len);
	void *target = NULL, *result;
	size_t kept;
	va_list args;

	va_start(args, flags);
	if (flags & ~MREMAP_MAYMOVE)
		target = va_arg(args, void *);
	va_end(args);
	if (flags & MREMAP_FIXED)
		give_up_if_ours(target, new_len);

	result = the_system()->mremap(addr, old_len, new_len, flags, target);
	kept = result == addr ? whole_pages(new_len) : 0;
	if (ours && result != MAP_FAILED && kept < old_len)
		plug_hole((char *)addr + kept, old_len - kept);
	return result;
}
