// SPDX-License-Identifier: MIT
/* The registry's view of a region's pages: from a byte to its block, and all blocks, with no lock. */
#include "alloc/pages/pages.h"

#define WORDS_PER_CHUNK (PB_CHUNK / PB_PAGE / 64)

/* The last start at or before @page, looking back no further than word @floor; or SIZE_MAX. */
static size_t start_before(const struct pb_pages *pages, size_t page, size_t floor)
{
	size_t word = page / 64;
	uint64_t bits = pb_load(&pages->starts[word]) & (UINT64_MAX >> (63 - page % 64));

	while (!bits && word > floor)
		bits = pb_load(&pages->starts[--word]);
	return bits ? word * 64 + pb_log2(bits) : SIZE_MAX;
}

/* The tract that is one block from page @start to @page or beyond; else NULL. */
static struct pb_tract *reaching(const struct pb_pages *pages, size_t start, size_t page)
{
	uint64_t entry = start <= page ? pb_entry_at(pages->base + start * PB_PAGE) : 0;
	struct pb_tract *tract = pb_entry_record(entry);

	if (pb_entry_use(entry) != PB_USE_BLOCK || page - start >= pb_load(&tract->length))
		return NULL;
	return tract;
}

static struct pb_tract *find_tract(struct pb_pages *pages, size_t page)
{
	size_t chunk = page / 64 / WORDS_PER_CHUNK;
	size_t start = start_before(pages, page, chunk * WORDS_PER_CHUNK);

	/* Deep inside a large block, only the first lookup pays for the long way back. */
	if (start == SIZE_MAX) {
		start = pb_load(&pages->hints[chunk]);
		if (!reaching(pages, start, page)) {
			start = start_before(pages, page, 0);
			pb_store(&pages->hints[chunk], (uint32_t)start);
		}
	}
	return reaching(pages, start, page);
}

static bool find(struct pb_area *area, const char *ptr, struct pb_block *block)
{
	struct pb_pages *pages = container_of(area, struct pb_pages, area);
	uint64_t entry = pb_entry_at(ptr);
	unsigned int use = pb_entry_use(entry);
	struct pb_tract *tract;

	*block = (struct pb_block){ .kind = PINBUF_KIND_HEAP, .heap = area->heap };
	if (use == PB_USE_POOL)
		return pb_pool_find(pb_entry_record(entry), ptr, block);
	if (pb_use_is_slab(use)) {
		block->base =
			(char *)ptr - (uint32_t)pb_slab_offset(entry, ptr) % PB_CLASS_SIZE(use);
		block->state = pb_slab_state(entry, block->base);
		return true;
	}
	tract = find_tract(pages, (size_t)(ptr - pages->base) / PB_PAGE);
	if (tract) {
		block->base = pb_load(&tract->base);
		block->state = &tract->state;
	}
	return tract;
}

static int walk_tract(struct pb_area *area, char *base, pb_block_fn visit, void *context)
{
	struct pb_block block = { NULL, base, PINBUF_KIND_HEAP, area->heap };
	uint64_t entry = pb_entry_at(base);
	unsigned int use = pb_entry_use(entry);
	size_t count = pb_use_is_slab(use) ? pb_class_slots(use) : 1;
	int result = 0;

	if (use == PB_USE_POOL)
		return pb_pool_walk(pb_entry_record(entry), &block, visit, context);
	/* The visitor may free a slab's last block, and the record may then serve another. */
	while (!result && count-- && (pb_entry_at(base) | PB_NO_CACHE) == (entry | PB_NO_CACHE)) {
		block.state = pb_entry_state(entry, block.base);
		if (!block.state)
			break;
		result = visit(&block, context);
		block.base += PB_CLASS_SIZE(use);
	}
	return result;
}

static int walk(struct pb_area *area, pb_block_fn visit, void *context)
{
	const struct pb_pages *pages = container_of(area, struct pb_pages, area);

	for (size_t word = 0; word * 64 < pages->count; word++) {
		for (uint64_t bits = pb_load(&pages->starts[word]); bits; bits &= bits - 1) {
			size_t page = word * 64 + (size_t)__builtin_ctzll(bits);
			int result = walk_tract(area, pages->base + page * PB_PAGE, visit, context);

			if (result)
				return result;
		}
	}
	return 0;
}

const struct pb_area_ops pb_pages_area_ops = { .find = find, .walk = walk };
