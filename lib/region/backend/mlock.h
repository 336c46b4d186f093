/* SPDX-License-Identifier: MIT */
/* Locking pages with mlock(). */
#ifndef PB_REGION_MLOCK_H
#define PB_REGION_MLOCK_H

#include "region/pin.h"

/* mlock() and munlock() as system calls, since sanitizers turn the functions into no-ops. */
int pb_mlock(const void *start, size_t size);
int pb_mlock_on_fault(const void *start, size_t size);
void pb_munlock(const void *start, size_t size);

/* Whether RLIMIT_MEMLOCK lets this process lock @size more bytes. */
bool pb_may_mlock(size_t size);

/*
 * Some kernels, such as 6.12, leave a large page of a file or memfd on their lists for reclaim if
 * its range was locked before the page was mapped. Every process would then take it for room.
 * So this maps the pages of a range that is about to be locked.
 */
void pb_prepare_mlock(void *start, size_t size);

/* Sets the error for a refused mlock(), and returns it. */
int pb_mlock_fail(size_t size);

/* Locks the pages of a pin that is already among the backings. */
int pb_pin_lock(struct pb_pin *pin);
/* Unlocks those of its pages that nothing else has locked. Needs the backing lock. */
void pb_pin_unlock(struct pb_pin *pin);

#endif
