// SPDX-License-Identifier: MIT
/* Sides that are given as buffers or as pointer tables. */
#include <stdlib.h>

#include <pinbuf/buffer.h>

#include "base/error.h"
#include "base/sized.h"
#include "copy/lists.h"
#include "copy/plan.h"

/* A caller's side, as segments. */
struct side {
	struct pinbuf_side given; /* its count is cut to the buffers in use */
	struct iovec *made;
};

static int segment_of_buffer(struct pinbuf *buf, enum pb_side which, struct iovec *segment)
{
	if (!buf)
		return pb_fail(EINVAL,
			       "a %s buffer is NULL; check the call that should have made it",
			       pb_side_name(which));
	*segment = (struct iovec){ .iov_len = pinbuf_size(buf) };
	if (!segment->iov_len)
		return 0;
	if (which == PB_DST && pinbuf_is_read_only(buf))
		return pb_fail(EACCES,
			       "a destination buffer is read-only; copy into a writable one");
	segment->iov_base = pinbuf_data(buf);
	return segment->iov_base ? 0 : pb_errno();
}

static int make_segments(struct side *side, enum pb_side which, size_t bytes)
{
	struct pinbuf_side *given = &side->given;
	size_t i;

	side->made = pb_zalloc(pb_max(given->count, 1) * sizeof(*side->made));
	if (!side->made)
		return -ENOMEM;
	for (i = 0; bytes && i < given->count; i++) {
		if (given->pointers)
			side->made[i] = (struct iovec){ given->pointers[i], given->region_size };
		else if (segment_of_buffer(given->buffers[i], which, &side->made[i]))
			return pb_errno();
		bytes -= pb_min(bytes, side->made[i].iov_len);
	}
	given->count = i;
	given->regions = side->made;
	return 0;
}

static int read_side(struct side *side, const struct pinbuf_side *theirs, enum pb_side which,
		     size_t bytes)
{
	struct pinbuf_side *given = &side->given;
	int err = pb_sized_in(given, theirs, "pinbuf_side");

	if (err)
		return err;
	if (!!given->regions + !!given->buffers + !!given->pointers > 1)
		return pb_fail(
			EINVAL,
			"the %s has several lists; set one of .regions, .buffers and .pointers",
			pb_side_name(which));
	if (!given->buffers && !given->pointers)
		return 0;
	err = pb_check_list(given, given->count, which);
	return err ? err : make_segments(side, which, bytes);
}

static size_t buffers_in(const struct side *side)
{
	return side->given.buffers ? side->given.count : 0;
}

static int keep_buffers(struct pinbuf_plan *plan, const struct side *dst, const struct side *src)
{
	plan->buffers =
		pb_zalloc((buffers_in(dst) + buffers_in(src) + 1) * sizeof(struct pinbuf *));
	if (!plan->buffers)
		return -ENOMEM;
	for (size_t i = 0; i < buffers_in(dst); i++)
		plan->buffers[plan->buffer_count++] = pinbuf_ref(dst->given.buffers[i]);
	for (size_t i = 0; i < buffers_in(src); i++)
		plan->buffers[plan->buffer_count++] = pinbuf_ref(src->given.buffers[i]);
	return 0;
}

struct pinbuf_plan *pinbuf_plan_sides(const struct pinbuf_side *dst, const struct pinbuf_side *src,
				      size_t bytes, const struct pinbuf_plan_opts *opts)
{
	struct side to = { 0 }, from = { 0 };
	struct pinbuf_plan *plan = NULL;

	if (!read_side(&to, dst, PB_DST, bytes) && !read_side(&from, src, PB_SRC, bytes))
		plan = pinbuf_plan_new(to.given.regions, to.given.count, from.given.regions,
				       from.given.count, bytes, opts);
	if (plan && keep_buffers(plan, &to, &from)) {
		pinbuf_plan_unref(plan);
		plan = NULL;
	}
	free(from.made);
	free(to.made);
	return plan;
}

static int segments_of_buffers(struct pinbuf *dst, struct pinbuf *src, struct iovec *to,
			       struct iovec *from)
{
	int err = segment_of_buffer(dst, PB_DST, to);

	return err ? err : segment_of_buffer(src, PB_SRC, from);
}

struct pinbuf_plan *pb_plan_buffers(struct pinbuf *dst, struct pinbuf *src)
{
	struct pinbuf_side to = { .struct_size = sizeof(to), .count = 1, .buffers = &dst };
	struct pinbuf_side from = { .struct_size = sizeof(from), .count = 1, .buffers = &src };
	struct iovec unused[2];

	/* A copy of no bytes would not look at its buffers. */
	if (segments_of_buffers(dst, src, &unused[0], &unused[1]))
		return NULL;
	return pinbuf_plan_sides(&to, &from, pinbuf_size(src), NULL);
}

int pinbuf_copy(struct pinbuf *dst, struct pinbuf *src)
{
	struct iovec to, from;
	int err = segments_of_buffers(dst, src, &to, &from);

	return err ? err : pinbuf_copyv(&to, 1, &from, 1, from.iov_len);
}
