// SPDX-License-Identifier: MIT
/*
 * libc unmaps a large block when it is freed, and its marks go with it. The heap reuses the pages.
 * Few programs set marks, so there is no record of where: once a kind has been seen, it is cleared
 * from every block.
 */
#include <errno.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/syscall.h>

#include <pinbuf/registry.h>

#include "marks.h"
#include "system.h"

/* Blocks above this size are whole multiples of it. */
#define GRANULE 4096

static atomic_uint seen;

void note_mark(enum mark mark)
{
	seen |= mark;
}

bool may_have_mark(enum mark mark)
{
	return seen & mark;
}

static void clear_pages(char *start, size_t size)
{
	struct pinbuf_region_info region = { .struct_size = sizeof(region) };

	if (may_have_mark(MARK_PROTECTION))
		the_system()->mprotect(start, size, PROT_READ | PROT_WRITE);
	if (may_have_mark(MARK_LOCK) && !pinbuf_region_of(start, &region) && !needs_mlock(&region))
		the_system()->munlock(start, size);
	if (may_have_mark(MARK_DONTFORK))
		the_system()->madvise(start, size, MADV_DOFORK);
	if (may_have_mark(MARK_WIPEONFORK))
		the_system()->madvise(start, size, MADV_KEEPONFORK);
	if (may_have_mark(MARK_DONTDUMP))
		the_system()->madvise(start, size, MADV_DODUMP);
}

void clear_marks(void *block, size_t size)
{
	size_t page, head;

	if (!seen || size < GRANULE)
		return;
	/* Only pages that no neighbour has a part of. */
	page = getpagesize();
	head = -(uintptr_t)block % page;
	size += -size % GRANULE;
	if (size >= head + page)
		clear_pages((char *)block + head, (size - head) / page * page);
}

bool plug_hole(void *start, size_t size)
{
	return the_system()->mmap64(start, size, PROT_NONE, PLUG_FLAGS | MAP_FIXED_NOREPLACE, -1,
				    0) != MAP_FAILED;
}

/* Not by msync(), which is a cancellation point. */
static bool has_hole(char *start, size_t size)
{
	return the_system()->syscall(SYS_msync, start, size, MS_ASYNC);
}

/* Halves its steps until one is all hole, or has none. */
static void plug_holes(char *start, size_t size)
{
	const size_t page = getpagesize();
	size_t step = size;

	while (size) {
		if (step > page && has_hole(start, step) && !plug_hole(start, step)) {
			step = step / page / 2 * page;
			continue;
		}
		if (step == page)
			plug_hole(start, step);
		start += step;
		size -= step;
		step = size < 2 * step ? size : 2 * step;
	}
}

static int plug_region(const struct pinbuf_info *block, void *last_base)
{
	struct pinbuf_region_info region = { .struct_size = sizeof(region) };

	if (block->heap && !pinbuf_region_of(block->base, &region) &&
	    region.base != *(void **)last_base) {
		*(void **)last_base = region.base;
		plug_holes(region.base, region.size);
	}
	return 0;
}

void plug_holes_in_child(void)
{
	const int saved_errno = errno;
	void *last_base = NULL;

	if (may_have_mark(MARK_DONTFORK))
		pinbuf_walk(plug_region, &last_base);
	errno = saved_errno;
}
