/* SPDX-License-Identifier: MIT */
/* How much more memory this process can take for good, by the kernel's figures. */
#ifndef PB_REGION_ROOM_H
#define PB_REGION_ROOM_H

#include "base/cgroup.h"
#include "base/policy.h"
#include "region/backend/refusal.h"

/*
 * The room for ordinary pages: on the machine, on @nodes and in each cgroup. @nodes is NULL for those
 * of this thread's policy, and empty for any. Each search stops once it has found @wanted bytes.
 */
struct pb_room pb_room(uint64_t wanted, const struct pb_nodes *nodes);

/* What the cgroups allow of the hugetlb pages that have @page bytes. */
struct pb_room pb_hugetlb_room(size_t page);

#endif
