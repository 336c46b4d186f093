/* SPDX-License-Identifier: MIT */
/* Members: who uses a pool, and whether they still live. */
#ifndef PB_SHARE_MEMBER_H
#define PB_SHARE_MEMBER_H

#include "region/region.h"

/* Zeroes have not joined; nor has a copy in a forked child. */
struct pb_member {
	_Atomic(uint64_t) stamp; /* pb_lock_mark at joining, above the number; publishes it */
	void *lifeline;
};

/* Its number, or 0 if it has not joined in this process. */
uint32_t pb_member_number(const struct pb_member *member);

/* Joins, unless it has. Returns its number, or 0 with the error set. */
uint32_t pb_member_join(struct pb_member *member, const struct pb_region *region);
void pb_member_leave(struct pb_member *member);

/* 1 if a member of that number lives, in any process; 0 if not; or -errno with no text set. */
int pb_member_lives(const struct pb_region *region, uint32_t number);

/* For numbers that must differ between processes, and need not be secret. */
uint64_t pb_random(void);

#endif
