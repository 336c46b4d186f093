/* SPDX-License-Identifier: MIT */
/* Slabs: extents cut into equal small blocks, with a bitmap of the free ones. */
#ifndef PB_ALLOC_SLAB_H
#define PB_ALLOC_SLAB_H

#include "alloc/heap.h"

#define PB_SMALL_MAX PB_PAGE
#define PB_SLAB_SLOTS 64

/* A record stays a slab's for as long as its span lives, so stale readers find their way. */
struct pb_slab {
	_Alignas(PB_CACHE_LINE) struct pb_carving carving;
	_Atomic(uint8_t) class;
	_Atomic(char *) base;
	struct pb_arena *arena;
	/* Under the arena's lock. */
	uint64_t vacant;
	struct pb_list link;
	struct pb_slab *next_spare; /* under the heap's lock */
	_Alignas(PB_CACHE_LINE) struct pb_state states[PB_SLAB_SLOTS];
};

/* A block that is not live. */
struct pb_slot {
	char *base;
	struct pb_state *state;
};

extern const uint8_t pb_class_by_line[PB_SMALL_MAX / PB_MIN_ALIGNMENT];

/* Both are at most PB_SMALL_MAX. Every block of the class is a multiple of @alignment. */
static inline unsigned int pb_class_for(size_t size, size_t alignment)
{
	return pb_class_by_line[((size - !!size) | (alignment - 1)) / PB_MIN_ALIGNMENT];
}

/* Steps of 64 bytes up to 1 KiB, then eight for each doubling. */
static inline size_t pb_class_size(unsigned int class)
{
	if (class <= 16)
		return (size_t)64 * class;
	return class <= 24 ? (size_t)128 * (class - 8) : (size_t)256 * (class - 16);
}

/* So many that a slab is whole pages, 16 at most, with no byte left over. */
static inline unsigned int pb_class_slots(unsigned int class)
{
	if (class <= 16)
		return 64;
	return class <= 24 ? 32 : 16;
}

static inline size_t pb_slab_pages(unsigned int class)
{
	return pb_class_size(class) * pb_class_slots(class) / PB_PAGE;
}

static inline bool pb_use_is_slab(unsigned int use)
{
	return use - 1 < PB_CLASSES;
}

static inline struct pb_slab *pb_slab_of(struct pb_carving *carving)
{
	return container_of(carving, struct pb_slab, carving);
}

/* The state of the block that starts at @ptr, on a slab's page; NULL if none starts there. */
static inline struct pb_state *pb_slab_state(struct pb_page *page, const void *ptr)
{
	struct pb_carving *carving = pb_load(&page->carving);
	uint32_t reciprocal = pb_load(&page->reciprocal);
	uint64_t offset = pb_load(&page->index) * PB_PAGE + (uintptr_t)ptr % PB_PAGE;
	/* The high half is the quotient, and the low half is this small only with no remainder. */
	uint64_t product = offset * reciprocal;

	if (unlikely((uint32_t)product >= reciprocal || !carving))
		return NULL;
	return &pb_slab_of(carving)->states[(product >> 32) % PB_SLAB_SLOTS];
}

/* Both run in a section or under the allocator lock. */

/* Fills up to @count slots, and returns how many: 0 if the heap must grow. */
size_t pb_slab_take(struct pinbuf_heap *heap, unsigned int arena_index, unsigned int class,
		    struct pb_slot *slots, size_t count);
void pb_slab_give(const struct pb_slot *slots, size_t count);

#endif
