/* SPDX-License-Identifier: MIT */
/* The inner loops of copies, once for each instruction set. */
#ifndef PB_COPY_VECTOR_VECTOR_H
#define PB_COPY_VECTOR_VECTOR_H

#include "copy/step.h"

/* Column c of the source becomes row c of the destination. A row's items are adjacent. */
struct pb_tile {
	struct pb_step first; /* item */
	uintptr_t dst_pitch, src_pitch; /* from row to row, modulo the address space */
	size_t rows, columns; /* of the source */
};

struct pb_vectors {
	const char *name;
	bool (*usable)(void);
	/* Copies past the cache. Other threads see the bytes after pb_end_streaming(). */
	void (*stream)(const struct pb_step *steps, size_t count);
	/* False, with nothing written, if no kernel suits the tile. May be NULL. */
	bool (*transpose)(const struct pb_tile *tile);
};

extern const struct pb_vectors pb_avx512, pb_avx2, pb_neon;

/* The best first, then one that is usable everywhere, then NULL. */
extern const struct pb_vectors *const pb_all_vectors[];

/* memcpy() for each step. */
static inline void pb_copy_steps(const struct pb_step *steps, size_t count)
{
	for (size_t i = 0; i < count; i++)
		__builtin_memcpy((void *)steps[i].dst, (const void *)steps[i].src, steps[i].size);
}

static inline void pb_end_streaming(void)
{
#ifdef __x86_64__
	__builtin_ia32_sfence();
#endif
}

#endif
