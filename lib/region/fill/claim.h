/* SPDX-License-Identifier: MIT */
/*
 * A fault that finds no memory does not fail: it wakes the OOM killer. So each slice of a region is
 * claimed before it is touched, and what others take meanwhile is noticed before it is too late.
 */
#ifndef PB_REGION_CLAIM_H
#define PB_REGION_CLAIM_H

#include "region/fill/room.h"

/* One region's claims, which several threads may make. Set @size, and zero the rest. */
struct pb_claims {
	uint64_t size;
	const struct pb_nodes *nodes; /* as for pb_room() */
	uint64_t granted;
	bool refused;
	struct pb_room room; /* at the refusal */
};

/* False if the rest of the region no longer fits. Settle a claim once its slice has been touched. */
bool pb_claim(struct pb_claims *claims, size_t slice);
void pb_claim_settle(size_t slice);

/* The largest region whose claims would be granted with @spare bytes of room. */
uint64_t pb_largest_claim(uint64_t spare);

#endif
