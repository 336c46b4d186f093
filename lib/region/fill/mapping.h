/* SPDX-License-Identifier: MIT */
/* The steps of mapping a region that all back ends take. */
#ifndef PB_REGION_MAPPING_H
#define PB_REGION_MAPPING_H

#include <sys/mman.h>

#include "region/region.h"

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#endif

/* Maps @fd shared, or anonymous memory if it is -1, aligned and advised; a ring twice. Sets base. */
int pb_region_map(struct pb_region *region, int fd, size_t alignment, int protection);

/* Applies the node flags to pages that are not the module's. Call it before they are touched. */
int pb_region_bind(const struct pb_region *region);
/* Moves to a strict region's node the pages that were faulted in elsewhere. 1 if there were any. */
int pb_region_confine(const struct pb_region *region);
/* Keeps NUMA balancing from revoking the entries of a full region, which stalls devices. */
void pb_region_stop_balancing(const struct pb_region *region);

/* Sets the error for a node that cannot be used, and returns it. */
int pb_node_fail(uint64_t node);

#endif
