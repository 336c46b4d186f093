/* SPDX-License-Identifier: MIT */
/* Fences for the library's own work, and callbacks on any fence. */
#ifndef PB_BASE_FENCE_H
#define PB_BASE_FENCE_H

#include <pinbuf/fence.h>

#include "base/list.h"

/* Users cannot signal this one, and a forked child finds it cancelled if it was pending. */
struct pinbuf_fence *pb_fence_new(void);

/* Each does nothing to a fence that was signalled before. Hold a reference, and no lock. */
void pb_fence_succeed(struct pinbuf_fence *fence);
/* Passes on this thread's errno and message, from the call that has just failed. */
void pb_fence_fail(struct pinbuf_fence *fence);

/* Leaves errno and the last error alone. */
bool pb_fence_is_pending(struct pinbuf_fence *fence);

struct pb_fence_callback {
	struct pb_list link;
	void (*run)(struct pb_fence_callback *callback, int status);
};

/*
 * Runs @callback once, with no lock held: on the thread that signals @fence, or here and now if
 * that has happened. It takes no reference; if the last one goes first, the status is -ECANCELED.
 * For a fence that a fork cancelled, the child runs the callbacks at the last reference.
 */
void pb_fence_on_signal(struct pinbuf_fence *fence, struct pb_fence_callback *callback);

/* True if @callback was taken back; false if it has run, or is about to. */
bool pb_fence_remove_callback(struct pinbuf_fence *fence, struct pb_fence_callback *callback);

#endif
