/* SPDX-License-Identifier: MIT */
/* Two lists of segments: checking them, and cutting them into steps. */
#ifndef PB_COPY_LISTS_H
#define PB_COPY_LISTS_H

#include <sys/uio.h>

#include "copy/step.h"

struct pb_segments {
	const struct iovec *iov;
	size_t count;
	/* pb_lists_check() cuts count to the segments that the copy reaches, and sets the rest. */
	struct pb_bounds bounds;
	size_t even_size; /* the length of every segment, if all are alike and used whole; else 0 */
	/* For the destination only. */
	uintptr_t varying_bits; /* those in which two starts differ */
	bool ascending; /* each segment starts at or after the end of the one before */
};

struct pb_lists {
	struct pb_segments dst, src;
	size_t bytes;
};

/* The checks that need no look at the segments. @list is their array, in any form. */
int pb_check_list(const void *list, size_t count, enum pb_side side);

/* With @same_space, a source may not overlap a destination. No address is touched. */
int pb_lists_check(struct pb_lists *lists, bool same_space);

/* The steps of checked lists, in their order, for free(). */
struct pb_step *pb_lists_steps(const struct pb_lists *lists, size_t *count);
/* The same, sorted by source. */
struct pb_step *pb_lists_sorted_steps(const struct pb_lists *lists, size_t *count);

/* A walk along both of two checked lists. */
struct pb_pairing {
	const struct iovec *next_dst, *next_src;
	uintptr_t dst, src;
	size_t dst_left, src_left, left;
};

static inline struct pb_pairing pb_pairing_start(const struct pb_lists *lists)
{
	return (struct pb_pairing){
		.next_dst = lists->dst.iov,
		.next_src = lists->src.iov,
		.left = lists->bytes,
	};
}

/* The next step, of up to @most bytes, which is from 1 to walk->left. */
static pb_inline struct pb_step pb_pairing_next(struct pb_pairing *walk, size_t most)
{
	struct pb_step step;

	for (; !walk->dst_left; walk->next_dst++) {
		walk->dst = (uintptr_t)walk->next_dst->iov_base;
		walk->dst_left = walk->next_dst->iov_len;
	}
	for (; !walk->src_left; walk->next_src++) {
		walk->src = (uintptr_t)walk->next_src->iov_base;
		walk->src_left = walk->next_src->iov_len;
	}
	step = (struct pb_step){ walk->src, walk->dst,
				 pb_min(pb_min(walk->dst_left, walk->src_left), most) };
	walk->dst += step.size;
	walk->src += step.size;
	walk->dst_left -= step.size;
	walk->src_left -= step.size;
	walk->left -= step.size;
	return step;
}

#endif
