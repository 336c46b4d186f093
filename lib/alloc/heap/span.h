/* SPDX-License-Identifier: MIT */
/* Spans and hooks coming and going. Hooks are called, so hold no lock, unless a call says so. */
#ifndef PB_ALLOC_HEAP_SPAN_H
#define PB_ALLOC_HEAP_SPAN_H

#include <pinbuf/hook.h>

#include "alloc/heap/space.h"

/* A span to make. With a @head or @reserved, align it to PB_CHUNK; with neither, it is dedicated. */
struct pb_span_order {
	struct pb_region_request request;
	struct pb_region *region; /* from elsewhere: taken over, once the limits have let it in */
	size_t head; /* the pages at its start that its maker takes */
	bool reserved; /* it comes with its maker as a visitor */
	struct pb_tract *taken; /* receives the head */
};

/* Makes a span under the limits. */
struct pb_span *pb_span_create(struct pinbuf_heap *heap, struct pb_span_order *order);
/* Frees a span that is on no list, with its region. */
void pb_span_destroy(struct pb_span *span);

/*
 * Adds a region, and takes its start for @want: through @filler, if there is one. If instead the
 * heap has gained room since its count was @chances, *@taken is NULL: look in the bins again.
 */
int pb_heap_grow(struct pinbuf_heap *heap, const struct pb_want *want,
		 const struct pb_filler *filler, unsigned int chances, struct pb_tract **taken);

/* Fails as the heap's last attempt did, if one for @size would fare no better; else returns 0. */
int pb_refusal_repeat(struct pinbuf_heap *heap, size_t size);
/* Remembers that the attempt for @size has just failed. */
void pb_refusal_note(struct pinbuf_heap *heap, size_t size, int64_t began_ns);

/* Gives empty spans back to the kernel, until that is @enough bytes. */
void pb_release_spans(struct pinbuf_heap *heap, enum pb_release which, size_t enough);
/* The bytes that this thread has given back so far. */
extern pb_thread_local size_t pb_released_bytes;

/* Does what a change under a lock has left to do. It keeps errno. */
void pb_settle(struct pinbuf_heap *heap);
void pb_settle_all(void);

/* Gives back a dedicated span. */
void pb_span_release(struct pb_span *span);

/* Makes the heap forget how much it needs. Needs the allocator lock. */
void pb_heap_forget(struct pinbuf_heap *heap);

/* Drops a user of the heap. Needs the allocator lock. */
void pb_heap_put(struct pinbuf_heap *heap);

/* Opens the units whose descendants have gone. True if there were any. */
bool pb_heap_take_back(struct pinbuf_heap *heap);
/* In the child of the fork at @time, unmaps the units that were not set aside for it. */
void pb_span_hide(struct pb_span *span, uint64_t time);

/* These two need the threads paused, and a pb_settle() afterwards. */

/* Before a fork, sets aside each unit with a block. If there is any, it casts the lifeline. */
void pb_heap_set_aside(struct pinbuf_heap *heap);
/* Ends allocation from the spans that are unpinned or below @least. True if there were any. */
bool pb_heap_retire(struct pinbuf_heap *heap, enum pinbuf_guarantee least);
#define PB_RETIRE_ALL (PINBUF_PINNED + 1)

/* Limits. These need the allocator lock. */

extern struct pb_holdings pb_holdings;

static inline uint64_t pb_room_under(const struct pb_holdings *holdings, uint64_t limit)
{
	uint64_t taken = holdings->held + holdings->promised;

	return limit > taken ? limit - taken : 0;
}

/* Adds to what a heap and the process have promised and hold. */
void pb_account(struct pinbuf_heap *heap, int64_t promised, int64_t held);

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

/* These two need the allocator lock, and drop it for each callback. */

/* Attaches all hooks to a span that the caller then lists, before another hook can slip in. */
int pb_hooks_attach(struct pb_span *span);
/* Detaches them from a span that is on no list, or unpinned. */
void pb_hooks_detach(struct pb_span *span);

/* Does what PINBUF_REGISTER asks, before the heap gets a region. It may start a GPU's driver. */
int pb_register_if_asked(struct pinbuf_heap *heap);
/* False if @hook does not have @span. Call it between pb_grace_enter() and pb_grace_leave(). */
bool pb_hook_cookie(const struct pinbuf_hook *hook, struct pb_span *span, uint64_t *cookie);

/* True if the heap has a hook that may care which thread calls it: any but a GPU's. */
bool pb_has_foreign_hook(struct pinbuf_heap *heap);

/* True while this thread is in a callback of one of @heap's hooks, or of any if that is NULL. */
bool pb_in_hook_of(const struct pinbuf_heap *heap);

/* Both need the allocator lock, and call nothing. */
void pb_hooks_drop_in_child(struct pinbuf_heap *heap);
void pb_hooks_free(struct pinbuf_heap *heap);

#endif
