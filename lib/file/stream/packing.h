/* SPDX-License-Identifier: MIT */
/* Which ranges of a stream go into its next buffer, and where. This only does arithmetic. */
#ifndef PB_FILE_PACKING_H
#define PB_FILE_PACKING_H

#include <pinbuf/file.h>

#define PB_PACK_PARTS 256

struct pb_packing {
	struct pinbuf_file_range *ranges;
	size_t count;
	size_t buffer_size; /* a multiple of the page size and of @alignment */
	size_t alignment;
	bool in_step; /* a large range starts at the same place in a page as in the file */
};

/* The next byte to pack. */
struct pb_cursor {
	size_t range;
	size_t offset;
};

/* Consecutive ranges, or one part of a range that is larger than the buffer and what fits after. */
struct pb_pack {
	size_t first_range;
	size_t count;
	struct pinbuf_file_read parts[PB_PACK_PARTS];
};

/* Fills @pack for the memory at @buffer, and moves @cursor on, which is not at the end. */
void pb_pack(const struct pb_packing *packing, struct pb_cursor *cursor, char *buffer,
	     struct pb_pack *pack);

/* A buffer size that takes all the ranges at once, or @limit if that is less. */
size_t pb_packed_size(const struct pb_packing *packing, size_t limit);

#endif
