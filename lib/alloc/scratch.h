/* SPDX-License-Identifier: MIT */
/* What the rest of the allocator needs of the scratch pools. */
#ifndef PB_ALLOC_SCRATCH_H
#define PB_ALLOC_SCRATCH_H

#include "alloc/thread.h"

/* Ends allocation from every pool, and forgets all demand. The threads are paused. */
void pb_scratch_abandon_pools(void);

/* The same for a thread that is ending. Needs the allocator lock. */
void pb_scratch_end(struct pb_thread *thread);

/* Frees the abandoned pools that have no block pending. Hold no lock. */
void pb_pools_sweep(void);

#endif
