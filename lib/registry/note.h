/* SPDX-License-Identifier: MIT */
/* Notes: what only some blocks have, kept in a table beside their state. */
#ifndef PB_REGISTRY_NOTE_H
#define PB_REGISTRY_NOTE_H

#include "base/ref.h"
#include "registry/block.h"

/* Makes @owner, a buffer, the only one who may free a new block. Holds then count on it. */
int pb_block_own(struct pb_state *state, struct pb_ref *owner);
void pb_block_disown(struct pb_state *state);
bool pb_block_is_owned(struct pb_state *state);

/* A new reference to the innermost owner around @ptr, or NULL. */
struct pb_ref *pb_owner_at(const void *ptr);

struct pb_watcher {
	void (*freed)(struct pb_watcher *watcher);
};

/* Has @watcher called, with no lock held, when a new block's bytes are free for reuse. */
int pb_block_watch(struct pb_state *state, struct pb_watcher *watcher);

/* Takes back the bytes of a block whose @state was @word, and is now 0. */
typedef void (*pb_recycle_fn)(struct pb_state *state, void *what, uint64_t word);

/*
 * Frees any block. @recycle, which may be NULL, gets @what now or when the last hold ends.
 * Returns 0, -ENOENT if the block is not live or -EPERM if it is owned, and sets no error text.
 */
int pb_block_free(struct pb_state *state, pb_recycle_fn recycle, void *what);

/* For a block that is reused as soon as its state is 0: @forget runs just before, under a lock. */
int pb_block_free_in_place(struct pb_state *state, pb_recycle_fn forget, void *what);

#endif
