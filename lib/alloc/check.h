/* SPDX-License-Identifier: MIT */
/* The heaps' invariants. A build with CHECK_HEAP=1 checks them at the end of every pause. */
#ifndef PB_ALLOC_CHECK_H
#define PB_ALLOC_CHECK_H

/* The first rule that some heap breaks, or NULL. The threads are paused. */
const char *pb_broken_invariant(void);

#endif
