// SPDX-License-Identifier: MIT
/*
 * libc unmaps a large block when it is freed, and its marks go with it. The heap reuses the pages.
 * Few programs set marks, so there is no record of where: once a kind has been seen, it is cleared
 * from every block.
 */
#include <stdatomic.h>
#include <stdint.h>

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
