/* SPDX-License-Identifier: MIT */
/*
 * A fault that finds no memory does not fail: it wakes the OOM killer. So a region is filled a portion
 * at a time, each after a claim, and what others take meanwhile is noticed before it is too late.
 */
#ifndef PB_REGION_FILL_H
#define PB_REGION_FILL_H

#include "base/advice.h"
#include "region/fill/room.h"
#include "region/region.h"

/* A process takes this fraction of what is spare at once, so that as many can race. */
#define PB_RACERS 16

/* Maps @fd shared, or anonymous memory if it is -1, aligned and advised; a ring twice. Sets base. */
int pb_region_map(struct pb_region *region, int fd, size_t alignment, int protection);

/* Applies the node flags to pages that are not the module's. Call it before they are touched. */
int pb_region_bind(const struct pb_region *region);
/* Moves to a strict region's node the pages that were faulted in elsewhere. 1 if there were any. */
int pb_region_confine(const struct pb_region *region);
/* Keeps NUMA balancing from revoking the entries of a full region, which stalls devices. */
void pb_region_stop_balancing(const struct pb_region *region);

/* Sets the error for a node that cannot be used, and returns it. */
int pb_node_fail(uint64_t node);

/* One region's claims, which several threads may make. Set @size, and zero the rest. */
struct pb_claims {
	uint64_t size;
	const struct pb_nodes *nodes; /* as for pb_room() */
	uint64_t granted;
	bool refused;
	struct pb_room room; /* at the refusal */
};

/* False if the rest of the region no longer fits. Settle a claim once its portion has been touched. */
bool pb_claim(struct pb_claims *claims, size_t portion);
void pb_claim_settle(size_t portion);

/* The largest region that is still granted after the figures of @room have moved a little. */
uint64_t pb_largest_claim(const struct pb_room *room);

struct pb_fill {
	struct pb_region *region;
	/* Gives a portion its pages, on any thread. Returns 0, or -errno with no text set. */
	int (*add)(struct pb_fill *fill, size_t offset, size_t size);
	_Atomic(const struct pb_filler *) filler; /* NULL without one, or once it has given up */
	size_t portion; /* 0 for a huge page */
	atomic_int err; /* from @add, for the caller to explain */
};

/* Fails, and sets the error, if a claim is refused. Look at fill->err too. */
int pb_fill(struct pb_fill *fill);

/*
 * Binds and fills a mapped region that is not the module's. With @lock_portions it tries to lock each
 * portion once that is there.
 */
int pb_region_populate(struct pb_region *region, const struct pb_filler *filler,
		       bool lock_portions);

/* Faults in a range for writing, or returns -errno with no text set. Overwrites nothing. */
int pb_fault_in(char *start, size_t size);

#endif
