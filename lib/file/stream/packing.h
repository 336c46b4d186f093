/* SPDX-License-Identifier: MIT */
/* Which pieces of a stream go into its next buffer, and where. This only does arithmetic. */
#ifndef PB_FILE_PACKING_H
#define PB_FILE_PACKING_H

#include "file/read/manifest.h"

#define PB_PACK_PARTS 256

struct pb_packing {
	struct pb_manifest manifest;
	size_t buffer_size; /* a multiple of the page size and of every alignment */
	size_t alignment; /* for the pieces that have none of their own; may be 0 */
};

/* The next byte to pack. */
struct pb_packing_cursor {
	size_t piece;
	size_t offset;
};

/* Consecutive pieces of one file, of which the first may be a part of a larger one. */
struct pb_pack {
	size_t first_piece;
	size_t count;
	struct pb_read parts[PB_PACK_PARTS];
};

/* Fills @pack for the memory at @buffer, and moves @cursor on, which is not at the end. */
void pb_pack(const struct pb_packing *packing, struct pb_packing_cursor *cursor, char *buffer,
	     struct pb_pack *pack);

/* A buffer size that takes all the pieces at once, or @limit if that is less. */
size_t pb_packed_size(const struct pb_packing *packing, size_t limit);

#endif
