/* SPDX-License-Identifier: GPL-2.0 */
/* What the tests of copies share. */
#ifndef SELFTESTS_COPYING_H
#define SELFTESTS_COPYING_H

#include <errno.h>
#include <string.h>

#include <pinbuf/pinbuf.h>

#include "base/util.h"

#define MOST_REGIONS 400

#define AT(address) ((void *)(uintptr_t)(address))
#define REGION(start, length) (&(struct iovec){ AT(start), length })
#define PLAN_FLAGS(bits)                                                             \
	(&(struct pinbuf_plan_opts){ .struct_size = sizeof(struct pinbuf_plan_opts), \
				     .flags = (bits) })
#define SUBMIT(...)                                                                      \
	(&(struct pinbuf_submit_opts){ .struct_size = sizeof(struct pinbuf_submit_opts), \
				       __VA_ARGS__ })

/* Two random lists of regions within one arena. */
struct random_copy {
	struct iovec dst[MOST_REGIONS], src[MOST_REGIONS];
	size_t ndst, nsrc, bytes;
};

/* Most are valid; some have an overlap of as little as one byte. */
void random_copy(struct random_copy *copy, char *arena, size_t size, uint64_t *seed);

/* Does the copy byte by byte in @model, an image of @arena. False, with no change, on an overlap. */
bool model_copy(const struct random_copy *copy, const char *arena, char *model, size_t size);

/*
 * Sends copies of a few KiB down the paths of large ones. Call it with 0, 1, ... until it returns
 * NULL: first comes the ordinary tuning, then each vector variant that this CPU has.
 */
const char *use_variant(size_t number);

/* Whether the last call failed with @code, and @words are in its message. */
static inline bool failed_with(int code, const char *words)
{
	return errno == code && strstr(pinbuf_last_error(), words);
}

/* Waits for a fence, which may be NULL after a failure, and drops it. */
int finish(struct pinbuf_fence *fence);

/* A buffer of the test pattern that adds 1 to *@releases when it goes. */
struct pinbuf *counted_buffer(size_t size, uint64_t start, atomic_int *releases);

#endif
