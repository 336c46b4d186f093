/* SPDX-License-Identifier: MIT */
/* Address to block: areas, which are cut into blocks, and loose blocks anywhere else. */
#ifndef PB_REGISTRY_REGISTRY_H
#define PB_REGISTRY_REGISTRY_H

#include "region/region.h"
#include "registry/block.h"
#include "registry/map.h"

/* Both run without any lock, while blocks come and go. The registry checks what is live. */
struct pb_area_ops {
	/* The only block that can be around @ptr. */
	bool (*find)(struct pb_area *area, const char *ptr, struct pb_block *block);
	int (*walk)(struct pb_area *area, pb_block_fn visit, void *context);
};

/* A region that starts at a multiple of PB_CHUNK. After removal, free it through pb_grace_defer(). */
struct pb_area {
	const struct pb_area_ops *ops;
	struct pb_region *region;
	struct pinbuf_heap *heap; /* set by the caller */
};

int pb_area_add(struct pb_area *area, const struct pb_area_ops *ops, struct pb_region *region);
void pb_area_remove(struct pb_area *area);

/* Visits the live blocks of one area. */
int pb_area_walk(struct pb_area *area, pinbuf_block_fn visit, void *context);

static inline struct pb_chunk *pb_chunk_at(uintptr_t address)
{
	struct pb_leaf *leaf = pb_leaf_at(address);

	return leaf ? &leaf->chunks[address % PB_LEAF_SPAN / PB_CHUNK] : NULL;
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

/* The caller has set block.base, block.kind and block.heap, and the state's word: at most @room. */
void pb_loose_add(struct pb_loose *loose, size_t room);
/* Frees the struct, once readers leave. */
void pb_loose_remove(struct pb_loose *loose);
/* The live loose block of @kind that starts at @ptr, or NULL. Call it as a reader. */
struct pb_loose *pb_loose_at(const void *ptr, enum pinbuf_kind kind);

/*
 * Visits the live blocks around @ptr, the innermost first, until @visit returns something other
 * than 0. Returns that, or 0. @visit runs as a reader, and may meet a block twice.
 */
int pb_blocks_around(const void *ptr, pb_block_fn visit, void *context);

#endif
