// SPDX-License-Identifier: MIT
/* Reserving address space. */
#include <sys/mman.h>

#include "base/addresses.h"
#include "base/util.h"

static char *reserve(void *start, size_t size, int placing)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | placing;
	char *got = mmap(start, size, PROT_NONE, flags, -1, 0);

	return got == MAP_FAILED ? NULL : got;
}

char *pb_reserve_aligned(size_t size, size_t alignment)
{
	size_t slack = alignment - pb_page_size(), total, before;
	char *start = pb_add_overflows(size, slack, &total) ? NULL : reserve(NULL, total, 0);

	if (!start)
		return NULL;
	before = -(uintptr_t)start % alignment;
	if (before)
		munmap(start, before);
	if (before < slack)
		munmap(start + before + size, slack - before);
	return start + before;
}

bool pb_reserve_at(void *start, size_t size)
{
	char *got = reserve(start, size, MAP_FIXED_NOREPLACE);

	/* Emulators and old kernels take the address as a hint. */
	if (got && got != start)
		munmap(got, size);
	return got == start;
}

bool pb_reserve_over(void *start, size_t size)
{
	return reserve(start, size, MAP_FIXED);
}
