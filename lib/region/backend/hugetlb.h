/* SPDX-License-Identifier: MIT */
/* Regions of one hugetlb page, from the pool that the administrator has reserved. */
#ifndef PB_REGION_HUGETLB_H
#define PB_REGION_HUGETLB_H

#include "region/region.h"

#define PB_HUGETLB_MAX (1024 * PB_MIB)

/* The smallest size of hugetlb page that holds @size bytes; 0 if this machine has none. */
size_t pb_hugetlb_size(size_t size);

/* Maps a page of the region's size and faults it in, for the caller to pin. Sets base and fd. */
int pb_hugetlb_map(struct pb_region *region, size_t alignment);

#endif
