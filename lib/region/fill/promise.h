/* SPDX-License-Identifier: MIT */
/*
 * The module fills or pins a region in one call, which cannot stop to look at a cgroup's room. So
 * those who share a limit tell each other beforehand how much they are about to take.
 */
#ifndef PB_REGION_PROMISE_H
#define PB_REGION_PROMISE_H

#include <stdbool.h>
#include <stddef.h>

/*
 * Fails unless the cgroups have room for @size bytes. It may wait for those who promised earlier,
 * and sets @overtook if it gives up on them. Swap is then no room: what looks fit to go there may
 * be theirs, and about to be pinned.
 */
int pb_promise(int device, size_t size, bool *overtook);
/* Call it once the bytes have been taken, or will not be. */
void pb_promise_end(int device);

#endif
