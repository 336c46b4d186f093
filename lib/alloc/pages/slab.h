/* SPDX-License-Identifier: MIT */
/* Slabs: tracts cut into equal small blocks, with a bitmap of the vacant ones. */
#ifndef PB_ALLOC_PAGES_SLAB_H
#define PB_ALLOC_PAGES_SLAB_H

#include "alloc/pages/tract.h"
#include "base/list.h"

#define PB_SMALL_MAX PB_PAGE
#define PB_SLAB_SLOTS 64

/* Its user guards it, and may keep it on a list. The states need no lock. */
struct pb_slab {
	_Alignas(PB_RECORD_ALIGNMENT) struct pb_state states[PB_SLAB_SLOTS];
	uint64_t vacant;
	union {
		struct pb_tract *tract;
		struct pb_slab *next_spare;
	};
	struct pb_list link;
	struct pb_arena *arena;
	uint8_t class;
	bool barred; /* its entries name no cache */
};

/* A block that is not live. */
struct pb_slot {
	char *base;
	struct pb_state *state;
};

extern pb_hidden const uint8_t pb_class_by_line[PB_SMALL_MAX / PB_MIN_ALIGNMENT];
/* For each class, 2^32 over its size, rounded up. */
extern pb_hidden const uint32_t pb_reciprocals[PB_CLASSES + 1];

/* Both are at most PB_SMALL_MAX. Every block of the class is a multiple of @alignment. */
static inline unsigned int pb_class_for(size_t size, size_t alignment)
{
	return pb_class_by_line[((size - !!size) | (alignment - 1)) / PB_MIN_ALIGNMENT];
}

/* Steps of 64 bytes up to 1 KiB, then eight for each doubling. */
#define PB_CLASS_SIZE(n) ((n) <= 16 ? 64U * (n) : (n) <= 24 ? 128U * ((n)-8) : 256U * ((n)-16))

/* So many that a slab is whole pages, 16 at most, with no byte left over. */
static inline unsigned int pb_class_slots(unsigned int class)
{
	return class <= 16 ? 64 : class <= 24 ? 32 : 16;
}

static inline size_t pb_slab_length(unsigned int class)
{
	return (size_t)PB_CLASS_SIZE(class) * pb_class_slots(class) / PB_PAGE;
}

/* How far @ptr is into the slab of its page's @entry. */
static inline size_t pb_slab_offset(uint64_t entry, const void *ptr)
{
	return (uint16_t)((uintptr_t)ptr - (entry & PB_START_BITS));
}

/* The state of the block that starts at @ptr, on a slab's page; NULL if none starts there. */
static inline struct pb_state *pb_slab_state(uint64_t entry, const void *ptr)
{
	uint64_t reciprocal = pb_reciprocals[pb_entry_use(entry)];
	/* The high half is the quotient, and the low half is this small only with no remainder. */
	uint64_t product = pb_slab_offset(entry, ptr) * reciprocal;
	struct pb_slab *slab = pb_entry_record(entry);

	return likely((uint32_t)product < reciprocal) ? &slab->states[product >> 32] : NULL;
}

/* These two need the guard of the bins as well. */
struct pb_slab *pb_slab_make(struct pb_tract *tract, unsigned int class);
void pb_slab_unmake(struct pb_slab *slab);

/* Fills up to @count slots, and returns how many. */
size_t pb_slab_take(struct pb_slab *slab, struct pb_slot *slots, size_t count);
/* True if that was the last slot that was out. */
bool pb_slab_give(struct pb_slab *slab, const struct pb_state *state);
/* As pb_pages_bar(). */
void pb_slab_bar(struct pb_slab *slab);

#endif
