/* SPDX-License-Identifier: MIT */
/* Blocks, and the one word of state that each has, outside its own bytes. */
#ifndef PB_REGISTRY_BLOCK_H
#define PB_REGISTRY_BLOCK_H

#include <pinbuf/registry.h>

#include "base/util.h"

/*
 * From the lowest bit: two flags, the log of the alignment, and the size asked for. 0 is free.
 * Setting LIVE publishes the block; clearing it is one atomic step, so one free of many wins.
 */
#define PB_LIVE 1ULL
#define PB_NOTED 2ULL /* it has an owner, a hold or a watcher: see note.h */
#define PB_ALIGNMENT_SHIFT 2
#define PB_SIZE_SHIFT 8

struct pb_state {
	_Atomic(uint64_t) word;
};

static inline uint64_t pb_live_word(size_t size, size_t alignment)
{
	return (uint64_t)size << PB_SIZE_SHIFT |
	       (uint64_t)__builtin_ctzl(alignment) << PB_ALIGNMENT_SHIFT | PB_LIVE;
}

static inline size_t pb_word_size(uint64_t word)
{
	return (size_t)(word >> PB_SIZE_SHIFT);
}

static inline size_t pb_word_alignment(uint64_t word)
{
	return (size_t)1 << (word >> PB_ALIGNMENT_SHIFT & 63);
}

/* Frees a live block that has no note, and returns its last word; else returns 0. */
static inline uint64_t pb_state_clear(struct pb_state *state)
{
	uint64_t word = pb_load(&state->word);

	if (unlikely((word & (PB_LIVE | PB_NOTED)) != PB_LIVE))
		return 0;
	return likely(atomic_compare_exchange_strong(&state->word, &word, 0)) ? word : 0;
}

/* Gives a live block a new size, unless its word is no longer @word. */
static inline bool pb_state_resize(struct pb_state *state, uint64_t word, size_t size)
{
	return atomic_compare_exchange_strong(&state->word, &word,
					      pb_live_word(size, pb_word_alignment(word)));
}

/* A place where a block may be live. */
struct pb_block {
	struct pb_state *state;
	char *base;
	enum pinbuf_kind kind;
	struct pinbuf_heap *heap;
};

typedef int (*pb_block_fn)(const struct pb_block *block, void *context);

#endif
