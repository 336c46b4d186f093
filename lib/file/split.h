/* SPDX-License-Identifier: MIT */
/* The whole blocks inside a range of a file or of memory, and the partial ones at its ends. */
#ifndef PB_FILE_SPLIT_H
#define PB_FILE_SPLIT_H

#include "base/util.h"

/* Offsets into the range. The whole blocks lie from @start to @end, and may be none. */
struct pb_split {
	size_t start, end;
};

static inline struct pb_split pb_split(uint64_t position, size_t size, size_t block)
{
	size_t start = pb_min(-position % block, size);

	return (struct pb_split){ start, start + pb_align_down(size - start, block) };
}

#endif
