// SPDX-License-Identifier: MIT
/* pinbuf_copyv(). A copy that runs once gains nothing from a stored plan, so it walks the lists. */
#include <string.h>

#include <pinbuf/copy.h>

#include "copy/cpu.h"
#include "copy/lists.h"

struct list_feed {
	struct pb_feed feed;
	const struct iovec *dst, *src;
};

static size_t read_lists(const struct pb_feed *feed, struct pb_cursor *at, size_t *left,
			 struct pb_step *steps, size_t room)
{
	const struct list_feed *lists = container_of(feed, struct list_feed, feed);
	const struct iovec *dst = lists->dst + at->index[PB_DST],
			   *src = lists->src + at->index[PB_SRC];
	size_t written = at->offset[PB_DST], read = at->offset[PB_SRC], wanted = *left, count = 0;

	while (wanted && count < room) {
		size_t size;

		for (; written == dst->iov_len; written = 0)
			dst++;
		for (; read == src->iov_len; read = 0)
			src++;
		size = pb_min(pb_min(dst->iov_len - written, src->iov_len - read), wanted);
		steps[count++] = (struct pb_step){ (uintptr_t)src->iov_base + read,
						   (uintptr_t)dst->iov_base + written, size };
		written += size;
		read += size;
		wanted -= size;
	}
	*at = (struct pb_cursor){ { [PB_SRC] = src - lists->src, [PB_DST] = dst - lists->dst },
				  { [PB_SRC] = read, [PB_DST] = written } };
	*left = wanted;
	return count;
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
		struct list_feed feed = { { .read = read_lists, .bytes = bytes }, dst, src };

		if (lists.dst.even_size == lists.src.even_size)
			feed.feed.even_size = lists.dst.even_size;
		pb_copy_feed(&feed.feed);
	}
	return 0;
}
