// SPDX-License-Identifier: MIT
/* Which pieces of a stream go into its next buffer, and where. */
#include "file/stream/packing.h"
#include "file/read/schedule.h"

/* Where the part of @piece at @offset starts, if it may start at @used. It can lie past the end. */
static size_t start_of(const struct pb_packing *packing, const struct pb_piece *piece, size_t used,
		       uint64_t offset, size_t size)
{
	const struct pb_manifest *manifest = &packing->manifest;
	size_t asked = piece->alignment ?: packing->alignment;
	size_t aligned = pb_align_up(used, pb_max(asked, PB_CACHE_LINE));
	/* At the same place in a page as in the file, the device can write it itself. */
	size_t start = used + (offset - used) % pb_page_size();

	if (manifest->mode == PINBUF_FILE_READ || piece->read.width || size < PB_SMALL_TRANSFER)
		return aligned;
	if ((asked || manifest->mode == PINBUF_FILE_AUTO) && start % pb_max(asked, PB_CACHE_LINE))
		return aligned;
	/* A copy is better than splitting a piece that fits. */
	if (!used && size <= packing->buffer_size && size > packing->buffer_size - start)
		return 0;
	return start;
}

void pb_pack(const struct pb_packing *packing, struct pb_packing_cursor *cursor, char *buffer,
	     struct pb_pack *pack)
{
	const struct pb_piece *pieces = packing->manifest.pieces;
	size_t used = 0;

	pack->first_piece = cursor->piece;
	pack->count = 0;
	while (cursor->piece < packing->manifest.count && pack->count < PB_PACK_PARTS) {
		const struct pb_piece *piece = &pieces[cursor->piece];
		uint64_t offset = pb_read_offset(&piece->read, cursor->offset);
		size_t left = piece->read.size - cursor->offset;
		size_t start =
			pb_min(start_of(packing, piece, used, offset, left), packing->buffer_size);
		size_t size = pb_min(left, packing->buffer_size - start);

		if (pack->count && (size < left || piece->input != pieces[pack->first_piece].input))
			return;
		pack->parts[pack->count++] =
			pb_read_part(piece->read, cursor->offset, size, buffer + start);
		if (size < left) {
			cursor->offset += size;
			return;
		}
		*cursor = (struct pb_packing_cursor){ .piece = cursor->piece + 1 };
		used = start + size;
	}
}

size_t pb_packed_size(const struct pb_packing *packing, size_t limit)
{
	const struct pb_manifest *manifest = &packing->manifest;
	size_t least_slack = manifest->mode == PINBUF_FILE_READ ? PB_CACHE_LINE : pb_page_size();
	size_t size = 1;

	for (size_t i = 0; i < manifest->count && size < limit; i++) {
		const struct pb_piece *piece = &manifest->pieces[i];
		size_t slack = pb_max(piece->alignment ?: packing->alignment, least_slack);

		size += pb_min(piece->read.size, limit) + pb_min(slack, limit);
	}
	return pb_min(size, limit);
}
