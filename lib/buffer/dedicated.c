// SPDX-License-Identifier: MIT
/* Buffers that have a region to themselves. */
#include <stdlib.h>

#include "alloc/alloc.h"
#include "base/error.h"
#include "base/sized.h"
#include "buffer/buffer.h"
#include "region/region.h"

struct dedicated {
	struct pinbuf buf;
	struct pb_span *span;
};

static void destroy(struct pinbuf *buf)
{
	struct dedicated *dedicated = container_of(buf, struct dedicated, buf);

	pb_block_count(dedicated->span->heap, pinbuf_size(buf), false);
	pb_span_release(dedicated->span);
	free(dedicated);
}

static const struct pb_buffer_ops ops = { .kind = PINBUF_KIND_REGION, .destroy = destroy };

struct pinbuf *pb_buffer_of_span(struct pb_span *span, size_t size)
{
	struct dedicated *dedicated = pb_zalloc(sizeof(*dedicated));

	if (!dedicated)
		goto release;
	pb_buffer_init(&dedicated->buf, &ops, span->region->base, size);
	dedicated->span = span;
	dedicated->buf.read_only = span->region->style.flags & PINBUF_REGION_READ_ONLY;
	if (pb_buffer_register_in(&dedicated->buf, span->region->base, size, span->heap))
		goto release;
	pb_block_count(span->heap, size, true);
	return &dedicated->buf;

release:
	free(dedicated);
	pb_span_release(span);
	(void)pb_fail_metadata();
	return NULL;
}

static int check(size_t size, const struct pinbuf_region_opts *opts)
{
	if (!size)
		return pb_fail(EINVAL, "a region cannot be empty; ask for at least a byte");
	if (!pb_pick_alignment(opts->alignment, size))
		return -EINVAL;
	if (pb_check_block_size(size, opts->alignment))
		return -ENOMEM;
	return 0;
}

static int check_style(size_t size, const struct pb_region_style *style)
{
	bool hugetlb = style->flags & PINBUF_REGION_HUGETLB;

	if ((style->flags & PINBUF_REGION_CONTIGUOUS) && !hugetlb && size > pb_huge_size())
		return pb_fail(
			EINVAL,
			"%zu bytes exceed the largest contiguous region, of %zu; split them, or use PINBUF_REGION_HUGETLB",
			size, pb_huge_size());
	if (hugetlb && !pb_hugetlb_size(size))
		return pb_fail(
			size > PB_HUGETLB_MAX ? EINVAL : EOPNOTSUPP,
			"no hugetlb page of up to 1 GiB holds %zu bytes; pick a size from /sys/kernel/mm/hugepages",
			size);
	/* To round it up would move the end from where its user wraps around. */
	if ((style->flags & PINBUF_REGION_RING) && pb_region_round(style, size) != size)
		return pb_fail(EINVAL, "a ring of %zu bytes is not whole pages; ask for %zu", size,
			       pb_region_round(style, size));
	return pb_check_block_size(size * pb_mapping_count(style->flags), 0);
}

struct pinbuf *pinbuf_new_region(size_t size, const struct pinbuf_region_opts *opts)
{
	struct pb_region_style style;
	struct pb_span_order order = { .request.style = &style };
	struct pinbuf_region_opts ours;
	struct pinbuf_heap *heap;
	struct pb_span *span;

	if (pb_sized_in(&ours, opts, "pinbuf_region_opts") || check(size, &ours) ||
	    pb_region_style_init(&style, ours.memory ? ours.memory : PINBUF_MEMORY_SHARED,
				 ours.flags, ours.node, ours.name) ||
	    check_style(size, &style))
		return NULL;
	heap = ours.heap ? ours.heap : pinbuf_default_heap(style.memory);
	order.request.size = pb_region_round(&style, size) * pb_mapping_count(style.flags);
	order.request.alignment = ours.alignment;

	span = pb_request_span(heap, &order);
	return span ? pb_buffer_of_span(span, size * pb_mapping_count(style.flags)) : NULL;
}
