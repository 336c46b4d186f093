/* SPDX-License-Identifier: MIT */
/* The sources of memory, behind one table of operations. */
#ifndef PB_REGION_BACKEND_H
#define PB_REGION_BACKEND_H

#include "region/fill/limit.h"
#include "region/pin.h"
#include "region/region.h"

struct pb_backend;

/* A back end, open for one request. No descriptor outlasts it, as programs close them all. */
struct pb_source {
	const struct pb_backend *backend;
	int device;
	enum pinbuf_guarantee least;
	bool stopgap; /* the device would have been chosen, but for a failure that may pass */
	int cancel_state; /* the thread's: as in malloc(), it is not cancelled during a request */
};

struct pb_backend {
	enum pinbuf_backend id;
	/* Sets base, own_guarantee, and fd or anchor. On failure, leaves to the caller what is set. */
	int (*create)(const struct pb_source *source, const struct pb_region_request *request,
		      struct pb_region *region);
	/* Gives its guarantee to a mapped memfd from elsewhere. NULL for the device. */
	int (*adopt)(const struct pb_source *source, struct pb_region *region);
	/* Pins the pages of pin->backing.range and sets their guarantee. */
	int (*pin)(const struct pb_source *source, struct pb_pin *pin);
	/* Narrows @room to what the back end's own limits leave. */
	void (*narrow)(const struct pb_source *source, struct pb_room *room);
};

extern const struct pb_backend pb_device_backend;
extern const struct pb_backend pb_fallback_backend;
extern const struct pb_backend pb_uring_backend;

/* Picks the back end by the settings, unless a region's @flags overrule them. */
int pb_source_open(struct pb_source *source, unsigned int flags);
/* The same for a memfd from elsewhere, for which the device is no choice. */
int pb_source_open_for_memfd(struct pb_source *source);
void pb_source_close(struct pb_source *source);

/* Pins pages of a mapped file for reading. -EOPNOTSUPP, with no text set, if the module cannot. */
int pb_device_pin_file(int device, void *start, size_t size, void **anchor);

#endif
