/* SPDX-License-Identifier: MIT */
/* Regions that cross processes: descriptors going out, and descriptors coming in. */
#ifndef PB_REGION_IMPORT_H
#define PB_REGION_IMPORT_H

#include "region/region.h"

/* What the kernel says of a descriptor from elsewhere. */
struct pb_import {
	int fd;
	enum pinbuf_backend backend; /* the device, or the fallback for any memfd */
	uint64_t identity;
	uint64_t size;
	bool read_only;
};

/* Fails with -EBADF unless @fd is a region that is safe to map, whatever its sender does next. */
int pb_import_inspect(struct pb_import *import, int fd);

/* Maps it, and locks or pins a memfd unless @hook_pins. The descriptor stays the caller's. */
struct pb_region *pb_region_import(const struct pb_import *import, unsigned int flags,
				   bool hook_pins);

/* Whether @region is a mapping of the same memory, with the same rights. */
bool pb_region_matches(const struct pb_region *region, const struct pb_import *import);

/* A new descriptor of a shareable region, or -errno. */
int pb_region_share(struct pb_region *region, bool read_only);

/* A read-only descriptor that shares its open file with no other, or -errno. It seals nothing. */
int pb_region_reopen(const struct pb_region *region);

#endif
