/* SPDX-License-Identifier: MIT */
/* Calling the hooks as spans come and go. */
#ifndef PB_ALLOC_HOOK_H
#define PB_ALLOC_HOOK_H

#include "alloc/heap.h"

/*
 * Attaches all the heap's hooks to a span that is on no list. On success it returns with the
 * allocator lock held, so that no hook can slip in before the span is listed. If @needs_pin, it
 * fails unless one of them pins.
 */
int pb_hooks_attach_and_lock(struct pb_span *span, bool needs_pin);
/* Detaches them from a span that is on no list. */
void pb_hooks_detach(struct pb_span *span);

/* True if one of the heap's hooks pins. */
bool pb_hooks_pin(struct pinbuf_heap *heap);

/* True while this thread is in a callback of one of the heap's hooks. */
bool pb_in_hook_of(const struct pinbuf_heap *heap);
/* Fails in that case, as the new region would call the hook again, without end. */
int pb_hooks_forbid_growth(const struct pinbuf_heap *heap);

/* Both need the allocator lock, and call nothing. */
void pb_hooks_drop_in_child(struct pinbuf_heap *heap);
void pb_hooks_free(struct pinbuf_heap *heap);

#endif
