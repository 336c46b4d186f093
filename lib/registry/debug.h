/* SPDX-License-Identifier: MIT */
/* Telling ASan and Valgrind which bytes of a heap are blocks, in builds for them. */
#ifndef PB_REGISTRY_DEBUG_H
#define PB_REGISTRY_DEBUG_H

#include "registry/block.h"

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define PB_ASAN
#endif
#endif

#if defined(PB_ASAN) || defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>

#define pb_debug_forbid(base, size) __asan_poison_memory_region(base, size)
#define pb_debug_allow(base, size) __asan_unpoison_memory_region(base, size)
#define pb_debug_alloc(base, size) pb_debug_allow(base, size)
#define pb_debug_free(base, size) pb_debug_forbid(base, size)
#elif defined(PINBUF_VALGRIND)
#include <valgrind/memcheck.h>

#define pb_debug_forbid(base, size) ((void)VALGRIND_MAKE_MEM_NOACCESS(base, size))
#define pb_debug_allow(base, size) ((void)VALGRIND_MAKE_MEM_DEFINED(base, size))
#define pb_debug_alloc(base, size) VALGRIND_MALLOCLIKE_BLOCK(base, size, 0, 0)

static inline void pb_debug_free(void *base, size_t size)
{
	VALGRIND_FREELIKE_BLOCK(base, 0);
}
#else
#define pb_debug_forbid(base, size) ((void)(base), (void)(size))
#define pb_debug_allow(base, size) ((void)(base), (void)(size))
#define pb_debug_alloc(base, size) ((void)(base), (void)(size))
#define pb_debug_free(base, size) ((void)(base), (void)(size))
#endif

static inline void pb_debug_resize(void *base, size_t old, size_t size)
{
#ifdef VALGRIND_RESIZEINPLACE_BLOCK
	/* This keeps what is known of the bytes, but takes a size of 0 for a wrong free. */
	if (size) {
		VALGRIND_RESIZEINPLACE_BLOCK(base, old, size, 0);
		return;
	}
#endif
	pb_debug_free(base, old);
	pb_debug_alloc(base, size);
}

/* Makes a block live. */
static pb_inline void *pb_block_begin(char *base, struct pb_state *state, size_t size,
				      size_t alignment)
{
	pb_debug_alloc(base, size);
	pb_publish(&state->word, pb_live_word(size, alignment));
	return base;
}

/* As pb_state_resize(). */
static inline bool pb_block_set_size(char *base, struct pb_state *state, uint64_t word, size_t size)
{
	if (!pb_state_resize(state, word, size))
		return false;
	pb_debug_resize(base, pb_word_size(word), size);
	return true;
}

#endif
