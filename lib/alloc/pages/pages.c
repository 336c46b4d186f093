// SPDX-License-Identifier: MIT
/* The metadata of a region's pages: one sparse mapping, and their entries in the address map. */
#include <errno.h>
#include <sys/mman.h>

#include "alloc/pages/pages.h"

static size_t start_bytes(const struct pb_pages *pages)
{
	return (pages->count + 63) / 64 * sizeof(uint64_t);
}

/* The starts and the hints come first. Then there is room for the most extents and slabs. */
static size_t header_bytes(const struct pb_pages *pages)
{
	size_t hints = pages->count * PB_PAGE / PB_CHUNK + 1;

	return pb_align_up(start_bytes(pages) + hints * sizeof(uint32_t), PB_RECORD_ALIGNMENT);
}

static size_t mapped_bytes(const struct pb_pages *pages)
{
	return header_bytes(pages) +
	       pages->count * (sizeof(struct pb_extent) + sizeof(struct pb_slab));
}

int pb_pages_enter(struct pb_pages *pages, struct pb_region *region)
{
	char *metadata;

	pages->base = region->base;
	pages->count = region->size / PB_PAGE;
	metadata = pb_map_metadata(mapped_bytes(pages));
	if (!metadata)
		return -ENOMEM;
	pages->starts = (_Atomic(uint64_t) *)metadata;
	pages->hints = (_Atomic(uint32_t) *)(metadata + start_bytes(pages));
	pages->extents = (struct pb_extent *)(metadata + header_bytes(pages));
	pages->slabs = (struct pb_slab *)(pages->extents + pages->count);
	return pb_area_add(&pages->area, &pb_pages_area_ops, region);
}

void pb_pages_leave(struct pb_pages *pages)
{
	char *end = pages->base + pb_align_up(pages->count * PB_PAGE, PB_CHUNK);

	/* The entries are all 0, so the kernel can have the pages that hold no neighbour's. */
	for (char *at = pages->base; at < end;) {
		size_t size =
			pb_min((size_t)(end - at), PB_LEAF_SPAN - (uintptr_t)at % PB_LEAF_SPAN);
		size_t first = pb_align_up((uintptr_t)pb_page_at(at), pb_page_size());
		size_t last =
			pb_align_down((uintptr_t)(pb_page_at(at) + size / PB_PAGE), pb_page_size());

		if (first < last)
			madvise((void *)first, last - first, MADV_DONTNEED);
		at += size;
	}
	pb_area_remove(&pages->area);
}

void pb_pages_free(struct pb_pages *pages)
{
	if (pages->starts)
		munmap((void *)pages->starts, mapped_bytes(pages));
}

size_t pb_pages_overhead(const struct pb_pages *pages)
{
	return header_bytes(pages) + pages->count * sizeof(uint64_t) +
	       pages->extents_made * sizeof(struct pb_extent) +
	       pages->slabs_made * sizeof(struct pb_slab);
}

size_t pb_pages_bar(struct pb_pages *pages, bool shared)
{
	size_t seen = 0;

	for (struct pb_extent *extent = pages->extents; extent; extent = extent->after, seen++) {
		uint64_t entry = pb_entry_at(pb_load(&extent->base));

		if (extent->status != PB_EXTENT_TAKEN)
			continue;
		if (shared)
			extent->shared = true;
		if (pb_use_is_slab(pb_entry_use(entry)))
			pb_slab_bar(pb_entry_record(entry), shared);
		else if (pb_entry_use(entry) == PB_USE_BLOCK)
			pb_extent_mark(extent, PB_NO_CACHE);
	}
	return seen;
}

char *pb_pages_base_of(const struct pb_pages *pages, const struct pb_state *state)
{
	const struct pb_slab *slab;

	if ((const char *)state < (char *)pages->slabs)
		return pb_load(&container_of(state, struct pb_extent, state)->base);
	slab = &pages->slabs[(size_t)((const char *)state - (char *)pages->slabs) / sizeof(*slab)];
	return pb_load(&slab->extent->base) + (state - slab->states) * PB_CLASS_SIZE(slab->class);
}
