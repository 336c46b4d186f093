/* SPDX-License-Identifier: MIT */
/* What a refusal says: the limit that a request has met, and the remedy. */
#ifndef PB_REGION_REFUSAL_H
#define PB_REGION_REFUSAL_H

#include "base/util.h"

/* Those that differ in a container, where they lie with whoever starts it. */
enum pb_remedy {
	PB_LOAD_MODULE,
	PB_PASS_DEVICE,
	PB_JOIN_GROUP,
	PB_RAISE_MEMLOCK,
	PB_RAISE_CGROUP,
	PB_ALLOW_URING,
};

const char *pb_remedy(enum pb_remedy remedy);

/* The first are numbered as in the module's refusals. */
enum pb_limit {
	PB_LIMIT_NONE,
	PB_LIMIT_TOTAL_CAP,
	PB_LIMIT_USER_CAP,
	PB_LIMIT_MACHINE,
	PB_LIMIT_CGROUP,
	PB_LIMIT_PLACEMENT,
	PB_LIMIT_SIZE,
	PB_LIMIT_NODES,
	PB_LIMIT_CGROUP_HIGH,
	PB_LIMIT_HUGETLB,
	PB_LIMIT_MEMLOCK,
};

/* The room under the tightest of some limits. */
struct pb_room {
	uint64_t spare; /* UINT64_MAX with no limit */
	enum pb_limit kind;
	uint64_t limit, used;
	uint64_t margin; /* kept free; 0 unless @used is our estimate */
	uint64_t cgroup_limit; /* the lowest of them that is a cgroup's */
};

/* Makes *@room the room under this limit, if that is less. */
void pb_room_narrow(struct pb_room *room, enum pb_limit kind, uint64_t limit, uint64_t used,
		    uint64_t margin);

const char *pb_limit_name(enum pb_limit kind);

/* Sets the error for @size bytes that exceed @room, and returns it. */
int pb_room_fail(const struct pb_room *room, size_t size);

#endif
