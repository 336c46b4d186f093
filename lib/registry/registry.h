/* SPDX-License-Identifier: MIT */
/* Address to block: areas, which are cut into blocks, and loose blocks anywhere else. */
#ifndef PB_REGISTRY_REGISTRY_H
#define PB_REGISTRY_REGISTRY_H

#include "base/radix.h"
#include "region/region.h"
#include "registry/block.h"

struct pb_area;

/* Both run without any lock, while blocks come and go. The registry checks what is live. */
struct pb_area_ops {
	/* The only block that can be around @ptr. */
	bool (*find)(struct pb_area *area, const char *ptr, struct pb_block *block);
	int (*walk)(struct pb_area *area, pb_block_fn visit, void *context);
};

/* A region that starts at a multiple of 2 MiB. After removal, free it through pb_grace_defer(). */
struct pb_area {
	struct pb_range range;
	const struct pb_area_ops *ops;
	struct pb_region *region;
};

int pb_area_add(struct pb_area *area, const struct pb_area_ops *ops, struct pb_region *region);
void pb_area_remove(struct pb_area *area);

/* Visits the live blocks of one area. */
int pb_area_walk(struct pb_area *area, pinbuf_block_fn visit, void *context);

/* The entry for 2 MiB of addresses. */
struct pb_chunk {
	_Atomic(struct pb_area *) area;
	atomic_uintptr_t end; /* the area's, to tell foreign pointers without touching it */
};

extern struct pb_radix pb_chunks;

static inline struct pb_chunk *pb_chunk_at(uintptr_t address)
{
	struct pb_chunk *leaf = pb_radix_leaf(&pb_chunks, address);

	return leaf ? &leaf[address % PB_LEAF_SPAN >> PB_HUGE_SHIFT] : NULL;
}

/* The area around @ptr, or NULL. Look inside only as a reader, or as the owner of a block in it. */
static inline struct pb_area *pb_area_at(const void *ptr)
{
	struct pb_chunk *chunk = pb_chunk_at((uintptr_t)ptr);

	return chunk && (uintptr_t)ptr < pb_load(&chunk->end) ? pb_acquire(&chunk->area) : NULL;
}

/* A block at any address, which may overlap others. It starts the struct that it is part of. */
struct pb_loose {
	struct pb_range range;
	struct pb_state state;
	struct pb_block block;
	struct pb_deferred deferred;
};

/* The caller has set block.base, block.kind and block.heap, and the state's word. */
void pb_loose_add(struct pb_loose *loose);
/* Frees the struct, once readers leave. */
void pb_loose_remove(struct pb_loose *loose);

/*
 * Visits the live blocks around @ptr, the innermost first, until @visit returns something other
 * than 0. Returns that, or 0. @visit runs as a reader, and may meet a block twice.
 */
int pb_blocks_around(const void *ptr, pb_block_fn visit, void *context);

/* Runs at exit. */
void pb_report_leaks(void);

#endif
