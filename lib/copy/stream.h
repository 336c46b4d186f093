/* SPDX-License-Identifier: MIT */
/* Ways to copy steps that will not fit in the cache. */
#ifndef PB_COPY_STREAM_H
#define PB_COPY_STREAM_H

#include "copy/step.h"

struct pb_streamer {
	const char *name;
	bool (*usable)(void);
	/* Its stores are ordered before whatever this thread stores next. */
	void (*copy)(const struct pb_step *steps, size_t count);
};

/* The best first. The last is usable everywhere, and is followed by one without a name. */
extern const struct pb_streamer pb_streamers[];

/* memcpy() for each step. */
void pb_copy_steps(const struct pb_step *steps, size_t count);

#endif
