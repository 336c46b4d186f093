// SPDX-License-Identifier: MIT
/* Planning a pool's layout, and checking one that another process wrote. */
#include <string.h>

#include "alloc/alloc.h"
#include "base/error.h"
#include "share/layout.h"

#define MAGIC "PINBUFSL"
#define VERSION 1

int pb_layout_plan(struct pb_layout *layout, size_t slot_size, size_t count, size_t alignment,
		   size_t *size)
{
	size_t page = pb_page_size();

	if (!slot_size || !count || count > PB_MAX_SLOTS)
		return pb_fail(EINVAL,
			       "%zu slots of %zu bytes are no pool; ask for 1 to %zu, not empty",
			       count, slot_size, PB_MAX_SLOTS);
	alignment = pb_pick_alignment(alignment || slot_size < page ? alignment : page, slot_size);
	if (!alignment)
		return -EINVAL;
	if (slot_size > PB_MAX_BLOCK || alignment > PB_MAX_BLOCK ||
	    pb_align_up(slot_size, alignment) > PB_MAX_BLOCK / count)
		return pb_fail(
			ENOMEM,
			"%zu slots of %zu bytes exceed the largest region, of %zu; ask for less",
			count, slot_size, PB_MAX_BLOCK);

	*layout = (struct pb_layout){
		.version = VERSION,
		.count = (uint32_t)count,
		.slot_size = slot_size,
		.stride = pb_align_up(slot_size, alignment),
	};
	memcpy(layout->magic, MAGIC, sizeof(layout->magic));
	layout->words_offset = pb_align_up((size_t)layout->stride * count, page);
	*size = (size_t)layout->words_offset + count * sizeof(uint64_t) + sizeof(struct pb_trailer);
	return 0;
}

static bool fits(const struct pb_layout *layout, size_t room)
{
	return layout->count && layout->count <= PB_MAX_SLOTS && layout->slot_size &&
	       layout->slot_size <= layout->stride &&
	       layout->stride <= layout->words_offset / layout->count &&
	       !(layout->words_offset % sizeof(uint64_t)) && layout->words_offset <= room &&
	       layout->count <= (room - layout->words_offset) / sizeof(uint64_t);
}

int pb_layout_read(struct pb_layout *layout, const void *base, size_t size)
{
	size_t room = size - sizeof(struct pb_trailer);

	memcpy(layout, (const char *)base + room, sizeof(*layout));
	/* The checks must see the copy, not read the shared bytes again. */
	atomic_signal_fence(memory_order_seq_cst);

	if (memcmp(layout->magic, MAGIC, sizeof(layout->magic)) || !layout->version)
		return pb_fail(EBADMSG,
			       "the region holds no pool; pass one from pinbuf_slots_new()");
	if (layout->version > VERSION)
		return pb_fail(
			EPROTONOSUPPORT,
			"the pool has format %u, and this libpinbuf reads up to %d; upgrade it",
			layout->version, VERSION);
	if (!fits(layout, room))
		return pb_fail(
			EBADMSG,
			"the pool's layout does not fit its %zu bytes; look for a write past the last slot",
			size);
	return 0;
}
