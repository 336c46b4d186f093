/* SPDX-License-Identifier: MIT */
/* The heaps' fork handlers. */
#ifndef PB_ALLOC_FORK_H
#define PB_ALLOC_FORK_H

void pb_alloc_before_fork(void);
void pb_alloc_in_parent(void);
void pb_alloc_in_child(void);

#endif
