// SPDX-License-Identifier: MIT
/* Areas and loose blocks, with lookup and walks over them. */
#include <stdlib.h>

#include "base/error.h"
#include "base/fork.h"
#include "base/lock.h"
#include "base/sized.h"
#include "region/pin.h"
#include "registry/registry.h"

static struct pb_ranges loose_blocks;

/* Guards changes to it. */
static struct pb_lock lock;
PB_LOCK_OVER_FORK(PB_FORK_REGISTRY, &lock);

/* No lock is needed, as two areas never share a chunk. */
static void point_chunks(const struct pb_range *range, struct pb_area *area)
{
	for (uintptr_t at = range->start; at < range->end; at += PB_CHUNK) {
		struct pb_chunk *chunk = pb_chunk_at(at);

		pb_store(&chunk->end, area ? range->end : 0);
		pb_publish(&chunk->area, area);
	}
}

int pb_area_add(struct pb_area *area, const struct pb_area_ops *ops, struct pb_region *region)
{
	int err = pb_map_cover(region->base, region->size);

	if (err)
		return err;
	area->ops = ops;
	area->region = region;
	point_chunks(&region->backing.range, area);
	return 0;
}

void pb_area_remove(struct pb_area *area)
{
	point_chunks(&area->region->backing.range, NULL);
	pb_map_shrink(area->region->base, area->region->size);
}

void pb_loose_add(struct pb_loose *loose, size_t room)
{
	loose->block.state = &loose->state;
	loose->range.start = (uintptr_t)loose->block.base;
	loose->range.end = loose->range.start + pb_max(room, 1);

	pb_lock(&lock);
	pb_ranges_add(&loose_blocks, &loose->range);
	pb_unlock(&lock);
}

static void reclaim_loose(struct pb_deferred *deferred)
{
	free(container_of(deferred, struct pb_loose, deferred));
}

void pb_loose_remove(struct pb_loose *loose)
{
	pb_lock(&lock);
	pb_ranges_remove(&loose_blocks, &loose->range);
	pb_unlock(&lock);
	pb_grace_defer(&loose->deferred, reclaim_loose);
}

static bool contains(const char *base, size_t size, const void *ptr)
{
	return (uintptr_t)ptr - (uintptr_t)base < pb_max(size, 1);
}

struct search {
	const void *ptr;
	pb_block_fn visit;
	void *context;
};

static int offer_block(const struct pb_block *block, const struct search *search)
{
	uint64_t word = pb_acquire(&block->state->word);

	if (!(word & PB_LIVE) || !contains(block->base, pb_word_size(word), search->ptr))
		return 0;
	return search->visit(block, search->context);
}

static int offer_loose(struct pb_range *range, void *search)
{
	return offer_block(&container_of(range, struct pb_loose, range)->block, search);
}

static int note_shortest(struct pb_range *range, void *context)
{
	struct pb_range **shortest = context;
	uintptr_t least = *shortest ? (*shortest)->end - (*shortest)->start : UINTPTR_MAX;
	uintptr_t length = range->end - range->start;

	if (length < least)
		*shortest = range;
	/* From one that is twice as long on, all are longer. */
	return length / 2 >= least;
}

/* The set orders lengths only by their power of two, so the innermost takes a pass of its own. */
static int offer_loose_blocks(struct search *search)
{
	uintptr_t at = (uintptr_t)search->ptr;
	struct pb_range *innermost = NULL;
	int result;

	pb_ranges_visit(&loose_blocks, at, at + 1, note_shortest, &innermost);
	result = innermost ? offer_loose(innermost, search) : 0;
	if (!innermost || result)
		return result;
	return pb_ranges_visit(&loose_blocks, at, at + 1, offer_loose, search);
}

int pb_blocks_around(const void *ptr, pb_block_fn visit, void *context)
{
	struct search search = { ptr, visit, context };
	unsigned int ticket = pb_grace_enter();
	struct pb_area *area = pb_area_at(ptr);
	struct pb_block block;
	int result;

	result = offer_loose_blocks(&search);
	if (!result && area && !area->region->absent && area->ops->find(area, ptr, &block))
		result = offer_block(&block, &search);
	pb_grace_leave(ticket);
	return result;
}

struct wanted {
	const void *ptr;
	enum pinbuf_kind kind;
	struct pb_loose *found;
};

static int take_wanted(struct pb_range *range, void *context)
{
	struct pb_loose *loose = container_of(range, struct pb_loose, range);
	struct wanted *wanted = context;

	if (loose->block.kind == wanted->kind && loose->block.base == wanted->ptr &&
	    (pb_acquire(&loose->state.word) & PB_LIVE))
		wanted->found = loose;
	return !!wanted->found;
}

struct pb_loose *pb_loose_at(const void *ptr, enum pinbuf_kind kind)
{
	struct wanted wanted = { ptr, kind, NULL };

	pb_ranges_visit(&loose_blocks, (uintptr_t)ptr, (uintptr_t)ptr + 1, take_wanted, &wanted);
	return wanted.found;
}

/* A region of its own that a forked child did not inherit: only its addresses are still held. */
static bool is_absent(const struct pb_block *block)
{
	return block->kind == PINBUF_KIND_REGION && pb_is_backed(block->base, 1) &&
	       !pb_region_find(block->base);
}

/* False if the block is not live. */
static bool describe(const struct pb_block *block, struct pinbuf_info *info)
{
	uint64_t word = pb_acquire(&block->state->word);
	struct pb_area *area = pb_area_at(block->base);
	size_t size = pb_word_size(word);
	enum pinbuf_guarantee guarantee = PINBUF_PAGEABLE;

	if (!(word & PB_LIVE) || is_absent(block))
		return false;
	/* The quick answer; pins can only add to a pageable region. */
	if (area && size <= area->region->backing.range.end - (uintptr_t)block->base)
		guarantee = pb_region_guarantee(area->region);
	if (guarantee == PINBUF_PAGEABLE)
		guarantee = pb_guarantee_of(block->base, size);

	*info = (struct pinbuf_info){
		.struct_size = sizeof(struct pinbuf_info),
		.base = block->base,
		.size = size,
		.guarantee = guarantee,
		.kind = block->kind,
		.heap = block->heap,
	};
	return true;
}

static bool describe_pin(struct pb_backing *backing, struct pinbuf_info *info)
{
	struct pb_pin *pin = container_of(backing, struct pb_pin, backing);

	if (backing->type != PB_BACKING_PIN || !pb_acquire(&pin->ready))
		return false;
	*info = (struct pinbuf_info){
		.struct_size = sizeof(*info),
		.base = pin->ptr,
		.size = pin->size,
		.guarantee = pb_guarantee_of(pin->ptr, pin->size),
		.kind = PINBUF_KIND_PIN,
	};
	return true;
}

static int take_block(const struct pb_block *block, void *context)
{
	const struct search *search = context;
	struct pinbuf_info *info = search->context;

	/* The place may have passed to a smaller block since it was offered. */
	return describe(block, info) && contains(info->base, info->size, search->ptr);
}

static int take_pin(struct pb_backing *backing, void *context)
{
	const struct search *search = context;
	struct pinbuf_info *info = search->context;

	return describe_pin(backing, info) && contains(info->base, info->size, search->ptr);
}

int pinbuf_lookup(const void *ptr, struct pinbuf_info *info)
{
	struct pinbuf_info found;
	struct search search = { .ptr = ptr, .context = &found };

	if (!pb_blocks_around(ptr, take_block, &search) &&
	    !pb_backings_visit((uintptr_t)ptr, (uintptr_t)ptr + 1, take_pin, &search))
		return pb_fail_quickly(
			ENOENT,
			"the address is in no live block; it was freed, or is not pinbuf's");
	if (!info)
		return 0;
	if (likely(info->struct_size == sizeof(found))) {
		*info = found;
		return 0;
	}
	return pb_sized_out(info, &found, "pinbuf_info");
}

struct walk {
	pinbuf_block_fn visit;
	void *context;
};

static int walk_block(const struct pb_block *block, void *context)
{
	const struct walk *walk = context;
	struct pinbuf_info info;

	return describe(block, &info) ? walk->visit(&info, walk->context) : 0;
}

static int walk_area(struct pb_backing *backing, void *walk)
{
	struct pb_area *area = pb_area_at((void *)backing->range.start);

	if (!area || &area->region->backing != backing || area->region->absent)
		return 0;
	return area->ops->walk(area, walk_block, walk);
}

static int walk_loose(struct pb_range *range, void *walk)
{
	return walk_block(&container_of(range, struct pb_loose, range)->block, walk);
}

static int walk_pin(struct pb_backing *backing, void *context)
{
	const struct walk *walk = context;
	struct pinbuf_info info;

	return describe_pin(backing, &info) ? walk->visit(&info, walk->context) : 0;
}

int pb_area_walk(struct pb_area *area, pinbuf_block_fn visit, void *context)
{
	struct walk walk = { visit, context };
	unsigned int ticket = pb_grace_enter();
	int result = area->ops->walk(area, walk_block, &walk);

	pb_grace_leave(ticket);
	return result;
}

int pinbuf_walk(pinbuf_block_fn visit, void *context)
{
	struct walk walk = { visit, context };
	unsigned int ticket;
	int result;

	if (!visit)
		return pb_fail(EINVAL, "the callback is NULL; pass a function");
	ticket = pb_grace_enter();
	result = pb_backings_visit(0, UINTPTR_MAX, walk_area, &walk);
	if (!result)
		result = pb_ranges_visit(&loose_blocks, 0, UINTPTR_MAX, walk_loose, &walk);
	if (!result)
		result = pb_backings_visit(0, UINTPTR_MAX, walk_pin, &walk);
	pb_grace_leave(ticket);
	return result;
}
