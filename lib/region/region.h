/* SPDX-License-Identifier: MIT */
/* Regions: page-aligned ranges from a back end, mapped and populated. */
#ifndef PB_REGION_REGION_H
#define PB_REGION_REGION_H

#include <pinbuf/region.h>

#include "base/text.h"
#include "region/backing.h"

#define PB_REGION_NODE_FLAGS (PINBUF_REGION_NODE_PREFERRED | PINBUF_REGION_NODE_STRICT)
/* Those that waive PINBUF_REQUIRE. */
#define PB_REGION_LAX_FLAGS (PINBUF_REGION_BEST_EFFORT | PINBUF_REGION_NO_PIN)
#define PB_REGION_PHYSICAL_FLAGS \
	(PINBUF_REGION_CONTIGUOUS | PINBUF_REGION_BELOW_4G | PINBUF_REGION_HUGETLB)

/* What the regions of one heap have in common. */
struct pb_region_style {
	enum pinbuf_memory memory; /* shared or private */
	unsigned int flags;
	unsigned int node;
	char name[PB_NAME_SIZE];
};

/* From this size on, several threads fault a region in. */
#define PB_LARGE_REGION (16 * PB_MIB)

/*
 * Writes the first bytes of a large region, each huge page as soon as the kernel has cleared it and
 * while it is still in the cache. The module's pages cannot be mapped that early, and get none.
 */
struct pb_filler {
	size_t size;
	/* Runs on any thread. False ends the filling, but the region is still made. */
	bool (*fill)(const struct pb_filler *filler, size_t offset, size_t size, void *data);
	size_t step; /* the bytes for each call, rounded up to huge pages; 0 for one */
};

struct pb_region_request {
	const struct pb_region_style *style;
	size_t size; /* whole pages, as from pb_region_round(); twice that for a ring */
	size_t alignment; /* a power of two, or 0 */
	bool hook_pins; /* a hook will pin it, which meets any requirement */
	const struct pb_filler *filler; /* may be NULL */
};

struct pb_region {
	struct pb_backing backing;
	char *base;
	size_t size; /* of both halves of a ring, but of one until pb_region_finish() */
	struct pb_region_style style;
	enum pinbuf_backend backend;
	int fd; /* -1 unless it is shareable */
	_Atomic(uint64_t) identity; /* among its back end's regions; 0 until it is shared */
	bool stopgap; /* the module would have made it, but for a failure that may pass */
	bool outrun; /* it was refused halfway, as others had taken the room */
	bool filled; /* its filler wrote all its bytes */
	bool absent; /* in a child that did not inherit it: only the addresses are held */
	_Atomic(void *) user; /* publishes the heap's record of it */
};

/* Checks users' options and fills in @style. @memory is no longer PINBUF_MEMORY_DEFAULT. */
int pb_region_style_init(struct pb_region_style *style, enum pinbuf_memory memory,
			 unsigned int flags, uint64_t node, const char *name);

#define PB_HUGETLB_MAX (1024 * PB_MIB)
/* The smallest size of hugetlb page that holds @size bytes; 0 if this machine has none. */
size_t pb_hugetlb_size(size_t size);

/* The size of a region of at least @size bytes, which is at most SIZE_MAX / 2. */
size_t pb_region_round(const struct pb_region_style *style, size_t size);

struct pb_region *pb_region_create(const struct pb_region_request *request);
void pb_region_destroy(struct pb_region *region);

/* pinbuf_get_room(), but for the limit on the process. */
int pb_region_room(struct pinbuf_room *info);

/* The last step of making a region: enters it, or after @err frees what there is of it. */
struct pb_region *pb_region_finish(struct pb_region *region, int err);

/* Notes that hooks have begun or ceased to pin the region. On ceasing, tries mlock(). */
void pb_region_set_hook_pinned(struct pb_region *region, bool pinned);

static inline enum pinbuf_guarantee pb_region_guarantee(const struct pb_region *region)
{
	return pb_load(&region->backing.guarantee);
}

/* How often the pages are mapped. */
static inline size_t pb_mapping_count(uint64_t flags)
{
	return flags & PINBUF_REGION_RING ? 2 : 1;
}

/* The bytes of its pages, which a ring maps twice. */
static inline size_t pb_region_period(const struct pb_region *region)
{
	return region->size / pb_mapping_count(region->style.flags);
}

void pb_region_describe(const struct pb_region *region, struct pinbuf_region_info *info);

/* The region around @ptr, or NULL. Call it between pb_grace_enter() and pb_grace_leave(). */
struct pb_region *pb_region_find(const void *ptr);

#endif
