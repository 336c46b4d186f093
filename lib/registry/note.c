// SPDX-License-Identifier: MIT
/* The table of notes: owners, holds and watchers, by the address of a block's state. */
#include <stdlib.h>

#include "base/error.h"
#include "base/fork.h"
#include "base/lock.h"
#include "registry/hold.h"
#include "registry/note.h"
#include "registry/registry.h"

#define SHARD_BITS 5
#define SHARDS (1 << SHARD_BITS)

/* A block has PB_NOTED exactly while it has a note in the table. A hold is its block's note. */
struct pb_hold {
	struct pb_hold *next;
	struct shard *shard;
	struct pb_state *state; /* NULL once it has left the table */
	size_t holds;
	struct pb_ref *owner; /* each hold has a reference to it */
	struct pb_watcher *watcher;
	pb_recycle_fn recycle; /* with what: the free that waits for the holds */
	pb_recycle_fn forget;
	void *what;
};

static struct shard {
	/* Guards the shard, its notes, and the words of their blocks. */
	_Alignas(PB_CACHE_LINE) struct pb_lock lock;
	unsigned int bits;
	size_t count;
	struct pb_hold **buckets; /* 2^bits of them, or NULL while there is only the first */
	struct pb_hold *first;
} shards[SHARDS];

static struct shard *lock_shard(const struct pb_state *state)
{
	struct shard *shard = &shards[pb_hash((uintptr_t)state, SHARD_BITS)];

	pb_lock(&shard->lock);
	return shard;
}

/* The link to the note of @state, or the end of its chain. */
static struct pb_hold **link_to(struct shard *shard, const struct pb_state *state)
{
	size_t index =
		pb_hash((uintptr_t)state, SHARD_BITS + shard->bits) % ((size_t)1 << shard->bits);
	struct pb_hold **link = shard->buckets ? &shard->buckets[index] : &shard->first;

	while (*link && (*link)->state != state)
		link = &(*link)->next;
	return link;
}

/* Without memory for it, the chains only get longer. */
static void grow(struct shard *shard)
{
	size_t count = (size_t)1 << shard->bits;
	struct pb_hold **buckets = calloc(count * 4, sizeof(void *));
	struct pb_hold **old = shard->buckets;

	if (!buckets)
		return;
	shard->buckets = buckets;
	shard->bits += 2;
	for (size_t i = 0; i < count; i++) {
		struct pb_hold *note = old ? old[i] : shard->first;

		while (note) {
			struct pb_hold *next = note->next;

			note->next = NULL;
			*link_to(shard, note->state) = note;
			note = next;
		}
	}
	free(old);
}

/* Finds or makes the note of a live block. Sets *@found to NULL if the block is not live. */
static int get_note(struct shard *shard, struct pb_state *state, struct pb_hold **found)
{
	struct pb_hold **link = link_to(shard, state);
	uint64_t word = pb_load(&state->word);
	struct pb_hold *note = *link;

	*found = word & PB_LIVE ? note : NULL;
	if (note)
		return 0;
	note = pb_zalloc(sizeof(*note));
	if (!note)
		return -ENOMEM;
	do {
		if (!(word & PB_LIVE)) {
			free(note);
			return 0;
		}
	} while (!atomic_compare_exchange_weak(&state->word, &word, word | PB_NOTED));

	note->shard = shard;
	note->state = state;
	*link = note;
	*found = note;
	if (++shard->count > (size_t)2 << shard->bits)
		grow(shard);
	return 0;
}

static void unlink_note(struct pb_hold *note)
{
	*link_to(note->shard, note->state) = note->next;
	note->shard->count--;
	note->state = NULL;
}

/* Ends the block of a note that has no holds, and drops the shard's lock. */
static void end_block(struct pb_hold *note)
{
	struct pb_state *state = note->state;
	uint64_t word;

	unlink_note(note);
	if (note->forget)
		note->forget(note->what, pb_load(&state->word));
	word = atomic_exchange(&state->word, 0);
	pb_unlock(&note->shard->lock);

	if (note->recycle)
		note->recycle(note->what, word);
	if (note->watcher)
		note->watcher->freed(note->watcher);
	free(note);
}

static void leave_block(struct pb_hold *note)
{
	struct pb_state *state = note->state;

	unlink_note(note);
	atomic_fetch_and(&state->word, ~PB_NOTED);
}

static int annotate(struct pb_state *state, struct pb_ref *owner, struct pb_watcher *watcher)
{
	struct shard *shard = lock_shard(state);
	struct pb_hold *note;
	int err = get_note(shard, state, &note);

	if (note) {
		note->owner = owner;
		note->watcher = watcher;
	}
	pb_unlock(&shard->lock);
	return err;
}

int pb_block_own(struct pb_state *state, struct pb_ref *owner)
{
	return annotate(state, owner, NULL);
}

int pb_block_watch(struct pb_state *state, struct pb_watcher *watcher)
{
	return annotate(state, NULL, watcher);
}

void pb_block_disown(struct pb_state *state)
{
	struct shard *shard = lock_shard(state);
	struct pb_hold *note = *link_to(shard, state);

	if (note) {
		leave_block(note);
		/* A map that is resized changes its block while holds may be out. */
		if (!note->holds)
			free(note);
	}
	pb_unlock(&shard->lock);
}

bool pb_block_is_owned(struct pb_state *state)
{
	struct shard *shard = lock_shard(state);
	const struct pb_hold *note = *link_to(shard, state);
	bool owned = note && note->owner;

	pb_unlock(&shard->lock);
	return owned;
}

static int take_owner(const struct pb_block *block, void *owner)
{
	struct shard *shard = lock_shard(block->state);
	const struct pb_hold *note = *link_to(shard, block->state);
	bool taken = note && note->owner && pb_ref_try_get(note->owner);

	if (taken)
		*(struct pb_ref **)owner = note->owner;
	pb_unlock(&shard->lock);
	return taken;
}

struct pb_ref *pb_owner_at(const void *ptr)
{
	struct pb_ref *owner = NULL;

	pb_blocks_around(ptr, take_owner, &owner);
	return owner;
}

static int free_noted(struct pb_hold *note, pb_recycle_fn recycle, pb_recycle_fn forget, void *what)
{
	int err = 0;

	if (!(pb_load(&note->state->word) & PB_LIVE)) {
		err = -ENOENT;
	} else if (note->owner) {
		err = -EPERM;
	} else {
		note->recycle = recycle;
		note->forget = forget;
		note->what = what;
		atomic_fetch_and(&note->state->word, ~PB_LIVE);
		if (!note->holds) {
			end_block(note);
			return 0;
		}
	}
	pb_unlock(&note->shard->lock);
	return err;
}

int pb_block_free(struct pb_state *state, pb_recycle_fn recycle, void *what)
{
	while (pb_load(&state->word) & PB_LIVE) {
		uint64_t word = pb_state_clear(state);
		struct pb_hold *note;
		struct shard *shard;

		if (word) {
			if (recycle)
				recycle(what, word);
			return 0;
		}
		shard = lock_shard(state);
		note = *link_to(shard, state);
		if (note)
			return free_noted(note, recycle, NULL, what);
		pb_unlock(&shard->lock);
	}
	return -ENOENT;
}

int pb_block_free_in_place(struct pb_state *state, pb_recycle_fn forget, void *what)
{
	struct shard *shard = lock_shard(state);
	struct pb_hold *note;
	int err = get_note(shard, state, &note);

	if (note)
		return free_noted(note, NULL, forget, what);
	pb_unlock(&shard->lock);
	return err ? pb_block_free(state, NULL, NULL) : -ENOENT;
}

struct taken {
	struct pb_hold *hold;
	void *base;
	size_t size;
};

static int take_hold(const struct pb_block *block, void *context)
{
	struct shard *shard = lock_shard(block->state);
	struct pb_hold *note;
	int result = get_note(shard, block->state, &note);

	if (note && (!note->owner || pb_ref_try_get(note->owner))) {
		note->holds++;
		*(struct taken *)context =
			(struct taken){ note, block->base,
					pb_word_size(pb_load(&block->state->word)) };
		result = 1;
	}
	pb_unlock(&shard->lock);
	return result;
}

int pb_hold_take(const void *ptr, struct pb_hold **hold, void **base, size_t *size)
{
	struct taken taken = { 0 };
	int result = pb_blocks_around(ptr, take_hold, &taken);

	*hold = taken.hold;
	*base = taken.base;
	*size = taken.size;
	return result < 0 ? result : 0;
}

void pb_hold_put(struct pb_hold *hold)
{
	struct pb_ref *owner;
	struct shard *shard;

	if (!hold)
		return;
	shard = hold->shard;
	pb_lock(&shard->lock);
	owner = hold->owner;
	if (!--hold->holds) {
		if (hold->state && !(pb_load(&hold->state->word) & PB_LIVE)) {
			end_block(hold);
			return;
		}
		if (hold->state && !owner && !hold->watcher)
			leave_block(hold);
		if (!hold->state)
			free(hold);
	}
	pb_unlock(&shard->lock);
	if (owner)
		pb_ref_put(owner);
}

static void lock_all(void)
{
	for (int i = 0; i < SHARDS; i++)
		pb_lock(&shards[i].lock);
}

static void unlock_all(void)
{
	for (int i = 0; i < SHARDS; i++)
		pb_unlock(&shards[i].lock);
}

PB_ON_FORK(PB_FORK_REGISTRY, lock_all, unlock_all, unlock_all);
