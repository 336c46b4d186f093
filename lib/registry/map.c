// SPDX-License-Identifier: MIT
/* Growing the address map. */
#include <sys/mman.h>

#include "base/error.h"
#include "registry/map.h"

_Atomic(struct pb_leaf *) pb_leaves[PB_LEAVES];

void *pb_map_metadata(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (memory == MAP_FAILED)
		return pb_fail_null(
			ENOMEM,
			"cannot map %zu bytes for pinbuf's metadata; raise ulimit -v or vm.max_map_count",
			size);
	/* It is sparse: one entry must not cost a huge page. */
	madvise(memory, size, MADV_NOHUGEPAGE);
	return memory;
}

int pb_map_cover(const void *start, size_t size)
{
	uintptr_t last = ((uintptr_t)start + size - 1) >> PB_LEAF_SHIFT;

	if (last >= PB_LEAVES)
		return pb_fail(ENOMEM, "%p lies beyond %d address bits; map memory lower", start,
			       PB_ADDRESS_BITS);

	for (uintptr_t i = (uintptr_t)start >> PB_LEAF_SHIFT; i <= last; i++) {
		struct pb_leaf *none = NULL, *leaf;

		if (pb_acquire(&pb_leaves[i]))
			continue;
		leaf = pb_map_metadata(sizeof(*leaf));
		if (!leaf)
			return -ENOMEM;
		if (!atomic_compare_exchange_strong(&pb_leaves[i], &none, leaf))
			munmap(leaf, sizeof(*leaf));
	}
	return 0;
}

void pb_map_shrink(const void *start, size_t size)
{
	uintptr_t end = (uintptr_t)start + pb_align_up(size, PB_CHUNK);

	for (uintptr_t at = (uintptr_t)start; at < end; at += size) {
		_Atomic(uint64_t) *entries = &pb_leaf_at(at)->pages[at % PB_LEAF_SPAN / PB_PAGE];
		size_t first, last;

		/* With larger system pages, a neighbour's entries may share the first and the last. */
		size = pb_min(end - at, PB_LEAF_SPAN - at % PB_LEAF_SPAN);
		first = pb_align_up((uintptr_t)entries, pb_page_size());
		last = pb_align_down((uintptr_t)(entries + size / PB_PAGE), pb_page_size());
		if (first < last)
			madvise((void *)first, last - first, MADV_DONTNEED);
	}
}
