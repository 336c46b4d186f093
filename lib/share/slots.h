/* SPDX-License-Identifier: MIT */
/* The inside of a pool's handle. */
#ifndef PB_SHARE_SLOTS_H
#define PB_SHARE_SLOTS_H

#include <pinbuf/slots.h>

#include "base/list.h"
#include "share/layout.h"
#include "share/member.h"

struct pinbuf_slots {
	struct pinbuf *buf; /* the slots; it holds the region */
	const struct pb_region *region;
	struct pb_layout layout; /* a checked copy */
	/* Shared, so they may hold anything. A word hands over the bytes of its slot. */
	_Atomic(uint64_t) *words;
	atomic_uint *bell;
	struct pb_member member;
	atomic_uint cursor; /* where the search for a free slot starts */
	struct pb_list link;
	struct pb_bequest *bequest; /* during a fork */
	atomic_uchar fates[]; /* for each slot, whether it was held at a fork */
};

/* Fail unless the pool can be used in this process, and has such a slot. */
int pb_slots_check(const struct pinbuf_slots *pool);
int pb_slots_check_slot(const struct pinbuf_slots *pool, int slot);

/* Begins or ceases to set the handle's slots aside at each fork. */
void pb_slots_watch(struct pinbuf_slots *pool, bool watched);
/* The word after @word, for a slot that is given up: by this handle if @ours, or else by the dead. */
uint64_t pb_slot_vacated(struct pinbuf_slots *pool, size_t slot, uint64_t word, bool ours);

/* Releases what the handle holds, and passes its offers to the pool's maker. */
void pb_slots_let_go(struct pinbuf_slots *pool);

#endif
