/* SPDX-License-Identifier: MIT */
/* Ends allocation from every span that is unpinned, or weaker than is required. */
#ifndef PB_ALLOC_LIFECYCLE_RETIRE_H
#define PB_ALLOC_LIFECYCLE_RETIRE_H

void pb_retire_weaker(void);

#endif
