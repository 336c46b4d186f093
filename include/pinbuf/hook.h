/* SPDX-License-Identifier: MIT */
/* Registration hooks: tell a driver of each region once, not of each block. */
#ifndef PINBUF_HOOK_H
#define PINBUF_HOOK_H

#include <pinbuf/region.h>

PINBUF_BEGIN_DECLS

struct pinbuf_hook;

/**
 * enum pinbuf_hook_flags - what a hook declares
 * @PINBUF_HOOK_PINS: it pins each region itself, as a GPU driver may. New regions then skip
 *                    mlock(), and all count as PINBUF_PINNED while the hook has them.
 * @PINBUF_HOOK_IN_PLACE: it also hears of each later pinbuf_pin() and its pinbuf_unpin(). Only for
 *                        the private default heap. The "region" is then the exact bytes of that
 *                        call, has PINBUF_MEMORY_DEFAULT and PINBUF_BACKEND_AUTO, and may overlap
 *                        others. Its guarantee owes nothing to the hook.
 */
enum pinbuf_hook_flags {
	PINBUF_HOOK_PINS = 1 << 0,
	PINBUF_HOOK_IN_PLACE = 1 << 1,
};

/**
 * struct pinbuf_hook_ops - a hook
 * @struct_size: sizeof(struct pinbuf_hook_ops)
 * @attach: called before a region's first use; returns 0 or -errno. It may set the cookie: any
 *          number that the hook wants kept with the region.
 * @detach: called before the region goes, with that cookie; may be NULL
 * @context: for both
 * @flags: of enum pinbuf_hook_flags
 *
 * A callback runs on the thread whose call needs the region, or lets it go. For a call that blocks,
 * that is its caller's. A worker runs it for a load, save or reserve in the background, and where a
 * queued copy or a fence held the last block. Other threads' calls may let a heap's empty regions go
 * too, when they trim or run short.
 *
 * No lock of the library is held during a callback, and several may run at once. They may use the
 * library, but cannot make their own heap grow, nor add or remove hooks: that is EDEADLK. A child
 * that is forked inside one must exec or exit without returning from it.
 */
struct pinbuf_hook_ops {
	size_t struct_size;
	int (*attach)(void *context, const struct pinbuf_region_info *region, uint64_t *cookie);
	void (*detach)(void *context, const struct pinbuf_region_info *region, uint64_t cookie);
	void *context;
	uint64_t flags;
};

/**
 * pinbuf_hook_add() - attach a hook to a heap's regions, present and future
 * @heap: the heap; see pinbuf_default_heap()
 * @ops: copied
 *
 * Regions that are received into the heap from another process count too. If attach fails for a
 * new region, so does the call that needed it. If it keeps failing, later calls may get the same
 * error without it, for 50 ms at most. A forked child has no hooks, and none is called there; one
 * that it adds does not hear of the shared regions that it has inherited only in part.
 *
 * Return: the hook, or NULL with EINVAL, ENOMEM, EDEADLK or the error of attach, all undone.
 */
struct pinbuf_hook *pinbuf_hook_add(struct pinbuf_heap *heap, const struct pinbuf_hook_ops *ops);

/**
 * pinbuf_hook_remove() - detach a hook from every region, and free it
 * @hook: may be NULL; destroying its heap frees it too
 *
 * No callback runs after this returns. Regions that only this hook pinned fall back to mlock(),
 * or to pageable memory, from which nothing more is allocated unless that is accepted.
 *
 * Return: 0, or -EDEADLK from inside a callback.
 */
int pinbuf_hook_remove(struct pinbuf_hook *hook);

/**
 * pinbuf_hook_cookie() - find a hook's cookie for the region around an address, without a lock
 * @hook: the hook
 * @ptr: any byte of the region
 * @cookie: receives what attach set
 * @offset: receives the offset of @ptr in the region; may be NULL
 *
 * Return: 0, or -ENOENT if the hook has no such region.
 */
int pinbuf_hook_cookie(const struct pinbuf_hook *hook, const void *ptr, uint64_t *cookie,
		       size_t *offset);

PINBUF_END_DECLS

#endif
