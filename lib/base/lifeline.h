/* SPDX-License-Identifier: MIT */
/*
 * Lifelines tell whether other processes still live. One is a lock on some bytes of a file, taken
 * through an open file that only a mapping holds. So the kernel drops it just when the last address
 * space with that mapping goes, by death or by exec. Closing descriptors does not end it, and no
 * process ID is involved that could be reused or foreign.
 */
#ifndef PB_BASE_LIFELINE_H
#define PB_BASE_LIFELINE_H

#include "base/util.h"

/* An end wakes nobody, so whoever waits for one looks this often. */
#define PB_PATROL_NS 50000000

/* None of these sets an error text. */

/* Locks or unlocks @count bytes through @fd. Such locks do not exclude each other. */
bool pb_lifeline_lock(int fd, uint64_t first, uint64_t count, bool locked);
/* Maps a page that keeps @fd's locks once that is closed; NULL on failure. munmap() ends it. */
void *pb_lifeline_map(int fd);
/* 1 if another open file than @fd's has locked any of the bytes; 0 if not; or -errno. */
int pb_lifeline_probe(int fd, uint64_t first, uint64_t count);

/* A list of lifelines that a child is to have, or has been left. A page may be NULL. */
struct pb_bequest {
	void *page;
	struct pb_bequest *next;
};

void pb_bequests_drop(struct pb_bequest **list);

/* A clock that moves with each fork that shares memory. It is odd while one is under way. */
uint64_t pb_fork_clock(void);

/* Before a fork, gives it a lifeline and returns its time. The second follows in the parent. */
uint64_t pb_lifeline_cast(void);
void pb_lifeline_hand_over(void);

/* False once all descendants of the forks from @first to @last have gone. In doubt, true. */
bool pb_descendants_live(uint64_t first, uint64_t last);

#endif
