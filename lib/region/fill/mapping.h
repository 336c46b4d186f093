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

/*
 * Faults in a region that is not the module's, on huge pages where the kernel gives them.
 * With @lock_slices it tries to lock each page once that is there.
 */
int pb_region_populate(struct pb_region *region, const struct pb_filler *filler, bool lock_slices);

/* Faults in a range for writing, or returns -errno with no text set. Overwrites nothing. */
int pb_fault_in(char *start, size_t size);

/* These set the error for a node that cannot be used, and return it. */
int pb_node_fail(uint64_t node);
int pb_node_full(const struct pb_region *region);

#endif
