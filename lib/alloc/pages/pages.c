// SPDX-License-Identifier: MIT
/* The metadata of a region's pages, which is one sparse mapping. */
#include <errno.h>
#include <sys/mman.h>

#include "alloc/pages/pages.h"

/* The starts, the units and the hints come first. Then there is room for the most tracts and slabs. */
static size_t bytes_for(const struct pb_pages *pages, size_t tracts, size_t slabs)
{
	size_t header = (pages->count / 64 + 1) * sizeof(*pages->starts) +
			pb_unit_count(pages) * (sizeof(*pages->units) + sizeof(*pages->hints));

	return pb_align_up(header, PB_RECORD_ALIGNMENT) + tracts * sizeof(struct pb_tract) +
	       slabs * sizeof(struct pb_slab);
}

int pb_pages_enter(struct pb_pages *pages, struct pb_region *region, struct pinbuf_heap *owner,
		   unsigned int cache)
{
	pages->base = region->base;
	pages->count = region->size / PB_PAGE;
	pages->cache = cache;
	pages->area.heap = owner;
	pages->starts = pb_map_metadata(bytes_for(pages, pages->count, pages->count));
	if (!pages->starts)
		return -ENOMEM;
	pages->units = (void *)&pages->starts[pages->count / 64 + 1];
	pages->hints = (void *)&pages->units[pb_unit_count(pages)];
	pages->tracts = (void *)((char *)pages->starts + bytes_for(pages, 0, 0));
	pages->slabs = (void *)&pages->tracts[pages->count];
	return pb_area_add(&pages->area, &pb_pages_area_ops, region);
}

void pb_pages_free(struct pb_pages *pages)
{
	if (pages->starts)
		munmap((void *)pages->starts, bytes_for(pages, pages->count, pages->count));
}

size_t pb_pages_overhead(const struct pb_pages *pages)
{
	return bytes_for(pages, pages->tracts_made, pages->slabs_made) +
	       pages->count * sizeof(uint64_t);
}

void pb_pages_show(struct pb_pages *pages, size_t page, size_t count, uint64_t first, uint64_t last)
{
	for (size_t i = page / PB_UNIT_PAGES; i * PB_UNIT_PAGES < page + count; i++) {
		struct pb_unit *unit = &pages->units[i];

		pages->aside += !unit->last;
		*unit = (struct pb_unit){ unit->last ? unit->first : first, last };
	}
}

size_t pb_pages_bar(struct pb_pages *pages)
{
	size_t seen = 0;

	for (struct pb_tract *tract = pages->tracts; tract; tract = tract->after, seen++) {
		uint64_t entry = pb_entry_at(pb_load(&tract->base));

		if (pb_use_is_slab(pb_entry_use(entry)))
			pb_slab_bar(pb_entry_record(entry));
		else if (pb_entry_use(entry) == PB_USE_BLOCK)
			pb_tract_mark(tract, PB_NO_CACHE);
	}
	return seen;
}

char *pb_pages_base_of(const struct pb_pages *pages, const struct pb_state *state)
{
	const struct pb_slab *slab;

	if ((const char *)state < (char *)pages->slabs)
		return pb_load(&container_of(state, struct pb_tract, state)->base);
	slab = &pages->slabs[(size_t)((const char *)state - (char *)pages->slabs) / sizeof(*slab)];
	return pb_load(&slab->tract->base) + (state - slab->states) * PB_CLASS_SIZE(slab->class);
}
