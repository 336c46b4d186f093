// SPDX-License-Identifier: MIT
/* Regions of one hugetlb page. Several would not do, as they need not be neighbours. */
#include <stdio.h>
#include <sys/mman.h>

#include "base/error.h"
#include "base/figures.h"
#include "region/backend/backend.h"
#include "region/fill/fill.h"

#define MACHINE "/sys/kernel/mm"
#define POOL "%s/hugepages/hugepages-%zukB/nr_hugepages"
/* Where memfd_create() takes the logarithm of the page size. Not every C library names it. */
#define SIZE_SHIFT 26

size_t pb_hugetlb_size(size_t size)
{
	char path[96];

	for (size_t page = 2 * pb_page_size(); page <= PB_HUGETLB_MAX; page *= 2) {
		snprintf(path, sizeof(path), POOL, MACHINE, page / PB_KIB);
		if (page >= size && !access(path, F_OK))
			return page;
	}
	return 0;
}

static int explain_empty_pool(const struct pb_region *region)
{
	char where[48] = MACHINE, text[PB_FIGURES_SIZE];
	size_t kib = region->size / PB_KIB;
	uint64_t count;

	if (region->style.flags & PINBUF_REGION_NODE_STRICT)
		snprintf(where, sizeof(where), "/sys/devices/system/node/node%u",
			 region->style.node);
	count = pb_figure(pb_read_figures(text, POOL, where, kib), "", 0) + 1;
	return pb_fail(
		ENOMEM,
		"no hugetlb page of %zu KiB is free for this process; reserve one with \"echo %ju | sudo tee " POOL
		"\", or boot with \"hugepagesz=%zuK hugepages=%ju\"",
		kib, (uintmax_t)count, where, kib, kib, (uintmax_t)count);
}

/*
 * A file keeps the page that its first mapping reserved. That is done apart from the region's own
 * mapping, since a MAP_FIXED that fails may leave a hole for another thread to map something in.
 */
static int reserve_page(const struct pb_region *region)
{
	void *trial = mmap(NULL, region->size, PROT_READ | PROT_WRITE, MAP_SHARED, region->fd, 0);

	if (trial == MAP_FAILED)
		return explain_empty_pool(region);
	munmap(trial, region->size);
	return 0;
}

int pb_hugetlb_map(struct pb_region *region, size_t alignment)
{
	struct pb_room room = pb_hugetlb_room(region->size);
	int err;

	if (room.spare < region->size)
		return pb_room_fail(&room, region->size);
	region->fd = memfd_create("hugetlb",
				  MFD_CLOEXEC | MFD_HUGETLB | pb_log2(region->size) << SIZE_SHIFT);
	if (region->fd < 0)
		return pb_fail(errno, "cannot make a hugetlb file: %m; close some descriptors");
	err = reserve_page(region);
	if (!err)
		err = pb_region_map(region, region->fd, pb_max(alignment, region->size),
				    PROT_READ | PROT_WRITE);
	if (!err)
		err = pb_region_bind(region);
	if (err)
		return err;

	/* A reservation knows no nodes, so these can still fail. */
	if (pb_fault_in(region->base, region->size) ||
	    ((region->style.flags & PINBUF_REGION_NODE_STRICT) && pb_region_confine(region) < 0))
		return explain_empty_pool(region);
	return 0;
}
