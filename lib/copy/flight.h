/* SPDX-License-Identifier: MIT */
/* The blocks that a queued copy keeps from reuse. */
#ifndef PB_COPY_FLIGHT_H
#define PB_COPY_FLIGHT_H

#include "copy/plan.h"

struct pb_hold;

/* Starts as zeroes. */
struct pb_flight {
	struct pb_hold **holds;
	size_t count, room;
};

/* Holds each of our blocks that the copy touches. Call pb_flight_end() even after a failure. */
int pb_flight_begin(struct pb_flight *flight, const struct pinbuf_plan *plan,
		    struct pb_shift shift);

/* It may run the user's callbacks: hold no lock. */
void pb_flight_end(struct pb_flight *flight);

#endif
