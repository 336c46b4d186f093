/* SPDX-License-Identifier: MIT */
/* How much more memory this process can take for good, by the kernel's figures. */
#ifndef PB_REGION_ROOM_H
#define PB_REGION_ROOM_H

#include "base/util.h"

/* The room under the tightest limit. */
struct pb_room {
	uint64_t spare; /* free or reclaimable, less a margin; UINT64_MAX with no limit */
	uint64_t limit, used;
	bool in_cgroup; /* or else the limit is the machine's memory */
	uint64_t group; /* tells apart the outermost cgroup that has a limit; 0 if none has */
};

enum pb_room_flags {
	PB_ROOM_CGROUPS_ONLY = 1,
	PB_ROOM_NO_SWAP = 2, /* what a cgroup could send to swap is no room */
};

/* Stops searching once it has found @wanted bytes. */
struct pb_room pb_room(uint64_t wanted, unsigned int flags);

/* Refuses a request for @size bytes, of which it had taken @taken when @room was found. */
int pb_room_fail(const struct pb_room *room, size_t size, size_t taken);

/* What is free or in a cache on a NUMA node. */
uint64_t pb_room_on_node(unsigned int node);

#endif
