// SPDX-License-Identifier: MIT
/* Which ranges of a stream go into its next buffer, and where. */
#include "file/stream/packing.h"
#include "file/read/schedule.h"

/* Where a part starts that may start at @used, which can lie past the buffer's end. */
static size_t start_of(const struct pb_packing *packing, size_t used, uint64_t offset, size_t size)
{
	size_t start = used + (offset - used) % pb_page_size();

	if (!packing->in_step || size < PB_SMALL_TRANSFER)
		return pb_align_up(used, packing->alignment);
	/* A copy is better than splitting a range that fits. */
	if (!used && size <= packing->buffer_size && size > packing->buffer_size - start)
		return 0;
	return start;
}

void pb_pack(const struct pb_packing *packing, struct pb_cursor *cursor, char *buffer,
	     struct pb_pack *pack)
{
	size_t used = 0;

	pack->first_range = cursor->range;
	pack->count = 0;
	while (cursor->range < packing->count && pack->count < PB_PACK_PARTS) {
		const struct pinbuf_file_range *range = &packing->ranges[cursor->range];
		uint64_t offset = range->offset + cursor->offset;
		size_t left = range->size - cursor->offset;
		size_t start = pb_min(start_of(packing, used, offset, left), packing->buffer_size);
		size_t size = pb_min(left, packing->buffer_size - start);

		if (size < left && pack->count)
			return;
		pack->parts[pack->count++] =
			(struct pinbuf_file_read){ offset, size, buffer + start };
		if (size < left) {
			cursor->offset += size;
			return;
		}
		*cursor = (struct pb_cursor){ .range = cursor->range + 1 };
		used = start + size;
	}
}

size_t pb_packed_size(const struct pb_packing *packing, size_t limit)
{
	size_t slack = packing->in_step ? pb_page_size() : packing->alignment;
	size_t size = 1;

	for (size_t i = 0; i < packing->count && size < limit; i++)
		size += pb_min(packing->ranges[i].size, limit) + pb_min(slack, limit);
	return pb_min(size, limit);
}
