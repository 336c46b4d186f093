// SPDX-License-Identifier: MIT
/* Growing a radix table. */
#include <sys/mman.h>

#include "base/error.h"
#include "base/radix.h"

void *pb_map_books(size_t size)
{
	void *books = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (books == MAP_FAILED)
		return pb_fail_null(
			ENOMEM,
			"cannot map %zu bytes for pinbuf's books; raise ulimit -v or vm.max_map_count",
			size);
	/* Books are sparse: one entry must not cost 2 MiB. */
	madvise(books, size, MADV_NOHUGEPAGE);
	return books;
}

int pb_radix_cover(struct pb_radix *radix, const void *start, size_t size, size_t leaf_size)
{
	uintptr_t last = ((uintptr_t)start + size - 1) >> PB_LEAF_SHIFT;

	if (last >= PB_RADIX_LEAVES)
		return pb_fail(ENOMEM, "%p lies beyond %d address bits; map memory lower", start,
			       PB_ADDRESS_BITS);

	for (uintptr_t i = (uintptr_t)start >> PB_LEAF_SHIFT; i <= last; i++) {
		void *none = NULL;
		void *leaf;

		if (pb_acquire(&radix->leaves[i]))
			continue;
		leaf = pb_map_books(leaf_size);
		if (!leaf)
			return -ENOMEM;
		if (!atomic_compare_exchange_strong(&radix->leaves[i], &none, leaf))
			munmap(leaf, leaf_size);
	}
	return 0;
}
