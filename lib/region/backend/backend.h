/* SPDX-License-Identifier: MIT */
/* Where memory comes from, behind one table of operations. */
#ifndef PB_REGION_BACKEND_H
#define PB_REGION_BACKEND_H

#include "region/backend/refusal.h"
#include "region/region.h"

/* A back end, open for one request. No descriptor outlasts it, as programs close them all. */
struct pb_choice {
	const struct pb_backend *backend;
	int device;
	enum pinbuf_guarantee least;
	bool stopgap; /* the device would have been chosen, but for a failure that may pass */
	int cancel_state; /* the thread's: as in malloc(), it is not cancelled during a request */
};

/* After a failure, the caller undoes what these have noted in the region or backing. */
struct pb_backend {
	enum pinbuf_backend id;
	int (*create)(const struct pb_choice *choice, const struct pb_region_request *request,
		      struct pb_region *region);
	int (*pin)(const struct pb_choice *choice, struct pb_backing *backing);
	/* Narrows @room to what the back end's own limits leave. */
	void (*narrow)(const struct pb_choice *choice, struct pb_room *room);
};

extern const struct pb_backend pb_device_backend, pb_fallback_backend, pb_uring_backend;

/* Beside a region's flags: the memory is a memfd from elsewhere, so the device is no choice. */
#define PB_FOR_MEMFD (1U << 31)

/* Picks the back end by the settings, unless a region's @flags overrule them. */
int pb_choose(struct pb_choice *choice, unsigned int flags);
void pb_choice_end(struct pb_choice *choice);

/* Gives its guarantee to such a memfd, which is mapped. */
int pb_adopt_memfd(const struct pb_choice *choice, struct pb_region *region);

/* Maps a page of the region's size and faults it in, for the caller to pin. Sets base and fd. */
int pb_hugetlb_map(struct pb_region *region, size_t alignment);

/* Pins pages of a mapped file for reading. -EOPNOTSUPP, with no text set, if the module cannot. */
int pb_device_pin_file(int device, void *start, size_t size, void **anchor);

#endif
