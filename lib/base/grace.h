/* SPDX-License-Identifier: MIT */
/* Freeing what readers without a lock may still be looking at. */
#ifndef PB_BASE_GRACE_H
#define PB_BASE_GRACE_H

struct pb_retiree {
	struct pb_retiree *next;
	void (*reclaim)(struct pb_retiree *retiree);
};

/* Nothing that a reader can reach is reclaimed between these two. They nest, and never wait. */
unsigned int pb_read_begin(void);
void pb_read_end(unsigned int ticket);

/* Calls @reclaim once every reader that could have found the object has left. It never waits. */
void pb_retire(struct pb_retiree *retiree, void (*reclaim)(struct pb_retiree *retiree));

#endif
