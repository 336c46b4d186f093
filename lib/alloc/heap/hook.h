/* SPDX-License-Identifier: MIT */
/* Calling the hooks as they and the spans come and go. */
#ifndef PB_ALLOC_HEAP_HOOK_H
#define PB_ALLOC_HEAP_HOOK_H

#include <pinbuf/hook.h>

#include "alloc/heap/heap.h"

struct pinbuf_hook {
	struct pinbuf_hook_ops ops;
	struct pinbuf_heap *heap;
	/* Under the allocator lock. */
	struct pb_list link;
	struct pb_list bindings;
	size_t calls; /* under way */
	bool active; /* new spans get it */
};

/* Attaches a new hook to the heap's spans. NULL on failure, with all undone. Settle after either. */
struct pinbuf_hook *pb_hook_add(struct pinbuf_heap *heap, const struct pinbuf_hook_ops *ops);
/* Detaches and frees it. Spans that it pinned may be weaker now. */
void pb_hook_remove(struct pinbuf_hook *hook);

/* These three need the allocator lock. The first two drop it for each callback. */

/* Attaches all hooks to a span that the caller then lists, before another hook can slip in. */
int pb_hooks_attach(struct pb_span *span);
/* Detaches them from a span that is on no list, or unpinned. */
void pb_hooks_detach(struct pb_span *span);
/* True if one of the span's hooks pins it. */
bool pb_hooks_pin_span(struct pb_span *span);

/* Does what PINBUF_REGISTER asks, before the heap gets a region. It may start a GPU's driver. */
int pb_register_if_asked(struct pinbuf_heap *heap);
/* False if @hook does not have @span. Call it between pb_grace_enter() and pb_grace_leave(). */
bool pb_hook_cookie(const struct pinbuf_hook *hook, struct pb_span *span, uint64_t *cookie);

/* True if one of the heap's hooks pins. */
bool pb_hooks_pin(struct pinbuf_heap *heap);

/* True while this thread is in a callback of one of @heap's hooks, or of any if that is NULL. */
bool pb_in_hook_of(const struct pinbuf_heap *heap);

/* Both need the allocator lock, and call nothing. */
void pb_hooks_drop_in_child(struct pinbuf_heap *heap);
void pb_hooks_free(struct pinbuf_heap *heap);

#endif
