// SPDX-License-Identifier: MIT
/* The registry's view of a span: from a byte to its block, and all blocks, without a lock. */
#include "alloc/extent.h"
#include "alloc/pool.h"
#include "alloc/span.h"

#define WORDS_PER_CHUNK (PB_HUGE_SIZE / PB_PAGE / 64)

static bool starts_at(const struct pb_span *span, size_t page)
{
	return pb_load(&span->starts[page / 64]) >> page % 64 & 1;
}

/* The last start at or before @page, looking back no further than word @floor; or SIZE_MAX. */
static size_t start_before(const struct pb_span *span, size_t page, size_t floor)
{
	size_t word = page / 64;
	uint64_t bits = pb_load(&span->starts[word]) & (UINT64_MAX >> (63 - page % 64));

	while (!bits && word > floor)
		bits = pb_load(&span->starts[--word]);
	return bits ? word * 64 + pb_log2(bits) : SIZE_MAX;
}

static size_t find_start(struct pb_span *span, size_t page)
{
	size_t chunk = page / 64 / WORDS_PER_CHUNK;
	size_t start = start_before(span, page, chunk * WORDS_PER_CHUNK);

	if (start != SIZE_MAX)
		return start;
	/* Deep inside a large block, only the first lookup pays for the long way back. */
	start = pb_load(&span->hints[chunk]);
	if (starts_at(span, start) &&
	    page - start < pb_load(&pb_page_at(span->base + start * PB_PAGE)->length))
		return start;
	start = start_before(span, page, 0);
	if (start != SIZE_MAX)
		pb_store(&span->hints[chunk], (uint32_t)start);
	return start;
}

static bool find_in_slab(struct pb_slab *slab, const char *ptr, struct pb_block *block)
{
	unsigned int class = pb_load(&slab->class);
	size_t size = pb_class_size(class);
	char *base = pb_load(&slab->base);
	size_t offset = (uintptr_t)ptr - (uintptr_t)base;
	size_t index;

	if (offset >= size * pb_class_slots(class))
		return false;
	index = (uint32_t)offset / (uint32_t)size;
	block->state = &slab->states[index];
	block->base = base + index * size;
	return true;
}

static bool find(struct pb_area *area, const char *ptr, struct pb_block *block)
{
	struct pb_span *span = container_of(area, struct pb_span, area);
	struct pb_carving *carving = pb_acquire(&pb_page_at(ptr)->carving);
	size_t start;

	block->kind = PINBUF_KIND_HEAP;
	block->heap = span->heap;
	if (carving)
		return carving->is_pool ? pb_pool_find(pb_pool_of(carving), ptr, block) :
					  find_in_slab(pb_slab_of(carving), ptr, block);

	start = find_start(span, (size_t)(ptr - span->base) >> PB_PAGE_SHIFT);
	if (start == SIZE_MAX)
		return false;
	block->base = span->base + start * PB_PAGE;
	block->state = &pb_page_at(block->base)->state;
	return true;
}

struct walk {
	pb_block_fn visit;
	void *context;
};

static int walk_extent(struct pb_span *span, char *extent, void *context)
{
	struct pb_page *page = pb_page_at(extent);
	struct pb_block block = { &page->state, extent, PINBUF_KIND_HEAP, span->heap };
	struct pb_carving *carving = pb_acquire(&page->carving);
	const struct walk *walk = context;
	struct pb_slab *slab;
	int result = 0;

	if (!carving)
		return walk->visit(&block, walk->context);
	if (carving->is_pool)
		return pb_pool_walk(pb_pool_of(carving), &block, walk->visit, walk->context);

	/* The visitor may free the last block, and the record may then serve another slab. */
	slab = pb_slab_of(carving);
	for (size_t i = 0; !result && pb_load(&slab->base) == extent; i++) {
		unsigned int class = pb_load(&slab->class);

		if (i >= pb_class_slots(class))
			break;
		block.state = &slab->states[i];
		block.base = extent + i * pb_class_size(class);
		result = walk->visit(&block, walk->context);
	}
	return result;
}

static int walk_span(struct pb_area *area, pb_block_fn visit, void *context)
{
	struct walk walk = { visit, context };

	return pb_extents_in_use(container_of(area, struct pb_span, area), walk_extent, &walk);
}

const struct pb_area_ops pb_span_area_ops = { .find = find, .walk = walk_span };
