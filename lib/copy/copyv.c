// SPDX-License-Identifier: MIT
/* pinbuf_copyv(). A copy that runs once gains nothing from a stored plan, so it walks the lists. */
#include <string.h>

#include <pinbuf/copy.h>

#include "copy/cpu.h"
#include "copy/lists.h"

struct list_feed {
	struct pb_feed feed;
	struct pb_pairing walk;
};

static struct pb_step next_of_lists(struct pb_feed *feed, size_t most)
{
	return pb_pairing_next(&container_of(feed, struct list_feed, feed)->walk, most);
}

static void copy_small(struct pb_pairing walk)
{
	/* Segments that pair off need no cutting. An empty one, or the last, ends this loop. */
	for (; walk.next_dst->iov_len == walk.next_src->iov_len; walk.next_dst++, walk.next_src++) {
		size_t size = walk.next_src->iov_len;

		if (size - 1 >= walk.left - 1)
			break;
		memcpy(walk.next_dst->iov_base, walk.next_src->iov_base, size);
		walk.left -= size;
	}
	while (walk.left) {
		struct pb_step step = pb_pairing_next(&walk, walk.left);

		memcpy((void *)step.dst, (const void *)step.src, step.size);
	}
}

int pinbuf_copyv(const struct iovec *dst, size_t ndst, const struct iovec *src, size_t nsrc,
		 size_t bytes)
{
	struct pb_lists lists = {
		.dst = { .iov = dst, .count = ndst },
		.src = { .iov = src, .count = nsrc },
		.bytes = bytes,
	};
	int err = pb_lists_check(&lists, true);

	if (err || !bytes)
		return err;
	if (!lists.dst.bounds.low || !lists.src.bounds.low)
		return pb_fail_null_side(lists.dst.bounds.low ? PB_SRC : PB_DST);
	if (bytes < pb_copy_tuning.large) {
		copy_small(pb_pairing_start(&lists));
	} else {
		struct list_feed feed = { { next_of_lists }, pb_pairing_start(&lists) };

		pb_copy_large(&feed.feed, bytes);
	}
	return 0;
}
