/* SPDX-License-Identifier: MIT */
/* How a pool lies in its region. Documentation/sharing.md fixes this format. */
#ifndef PB_SHARE_LAYOUT_H
#define PB_SHARE_LAYOUT_H

#include "base/util.h"

#define PB_SLOT_BITS 24
#define PB_MAX_SLOTS ((size_t)1 << PB_SLOT_BITS)
#define PB_OFFER_BITS 28
/* No handle picks a member number from here on: each stands for the descendants that see a slot. */
#define PB_FIRST_HEIR ((uint32_t)-PB_MAX_SLOTS)

/* Written once, and read once by each handle: any peer can change it afterwards. */
struct pb_layout {
	char magic[8];
	uint32_t version;
	uint32_t count;
	uint64_t slot_size;
	uint64_t stride;
	uint64_t words_offset;
	uint64_t id;
	uint32_t maker; /* the member that made the pool */
	uint32_t spare[3];
};

/* The last bytes of the region, so that the slots have its alignment. */
struct pb_trailer {
	struct pb_layout layout;
	atomic_uint bell; /* a futex, odd while someone may be asleep on it */
	uint32_t spare[15];
};

_Static_assert(sizeof(struct pb_trailer) == 128, "the format is fixed");

/* A slot's word holds its member, or 0 if it is free; a count of its offers; and this bit. */
#define PB_SLOT_OFFERED ((uint64_t)1 << 63)

static inline uint32_t pb_slot_member(uint64_t word)
{
	return (uint32_t)word;
}

static inline uint64_t pb_slot_offers(uint64_t word)
{
	return word >> 32 & (((uint64_t)1 << PB_OFFER_BITS) - 1);
}

static inline bool pb_slot_is_offered(uint64_t word)
{
	return pb_slot_member(word) && (word & PB_SLOT_OFFERED);
}

/* @word for a slot that @member holds, or that is free if that is 0. */
static inline uint64_t pb_slot_held_by(uint64_t word, uint32_t member)
{
	return pb_slot_offers(word) << 32 | member;
}

/* @word for the next offer of a slot, by @member. */
static inline uint64_t pb_slot_offered_by(uint64_t word, uint32_t member)
{
	return pb_slot_held_by(word + ((uint64_t)1 << 32), member) | PB_SLOT_OFFERED;
}

static inline bool pb_slot_is_held(uint64_t word, uint32_t member)
{
	return pb_slot_member(word) == member && !(word & PB_SLOT_OFFERED);
}

/* Fills in all but the id and the maker, and the least @size of a region for it. */
int pb_layout_plan(struct pb_layout *layout, size_t slot_size, size_t count, size_t alignment,
		   size_t *size);

/* Copies the layout out of a region, and checks that it reaches nothing outside. */
int pb_layout_read(struct pb_layout *layout, const void *base, size_t size);

#endif
