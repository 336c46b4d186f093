/* SPDX-License-Identifier: MIT */
/* Freeing what readers without a lock may still be looking at. */
#ifndef PB_BASE_GRACE_H
#define PB_BASE_GRACE_H

struct pb_deferred {
	struct pb_deferred *next;
	void (*reclaim)(struct pb_deferred *deferred);
};

/* Nothing that a reader can reach is reclaimed between these two. They nest, and never wait. */
unsigned int pb_grace_enter(void);
void pb_grace_leave(unsigned int ticket);

/* Calls @reclaim once every reader that could have found the object has left. It never waits. */
void pb_grace_defer(struct pb_deferred *deferred, void (*reclaim)(struct pb_deferred *deferred));

#endif
