// SPDX-License-Identifier: MIT
/* The table of notes: owners, holds and watchers, by the address of a block's state. */
#include <stdlib.h>

#include "base/error.h"
#include "base/fork.h"
#include "base/lock.h"
#include "registry/hold.h"
#include "registry/note.h"
#include "registry/registry.h"

#define SHARD_BITS 7
#define SHARDS (1 << SHARD_BITS)

/* A block has PB_NOTED exactly while it has a note in the table. */
struct note {
	struct note *next;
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
	struct note **buckets; /* 2^bits of them, or NULL while there is only the first */
	struct note *first;
} shards[SHARDS];

static struct shard *lock_shard(const struct pb_state *state)
{
	struct shard *shard = &shards[pb_hash((uintptr_t)state, SHARD_BITS)];

	pb_lock(&shard->lock);
	return shard;
}

/* The link to the note of @state, or the end of its chain. */
static struct note **link_to(struct shard *shard, const struct pb_state *state)
{
	size_t index =
		pb_hash((uintptr_t)state, SHARD_BITS + shard->bits) % ((size_t)1 << shard->bits);
	struct note **link = shard->buckets ? &shard->buckets[index] : &shard->first;

	while (*link && (*link)->state != state)
		link = &(*link)->next;
	return link;
}

/* Without memory for it, the chains only get longer. */
static void grow(struct shard *shard)
{
	size_t count = (size_t)1 << shard->bits;
	struct note **buckets = calloc(count * 4, sizeof(void *));
	struct note **old = shard->buckets;

	if (!buckets)
		return;
	shard->buckets = buckets;
	shard->bits += 2;
	for (size_t i = 0; i < count; i++) {
		struct note *note = old ? old[i] : shard->first;

		while (note) {
			struct note *next = note->next;

			note->next = NULL;
			*link_to(shard, note->state) = note;
			note = next;
		}
	}
	free(old);
}

/* Finds or makes the note of a live block. Sets *@found to NULL if the block is not live. */
static int get_note(struct shard *shard, struct pb_state *state, struct note **found)
{
	struct note **link = link_to(shard, state);
	uint64_t word = pb_load(&state->word);
	struct note *note = *link;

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

static void unlink_note(struct note *note)
{
	*link_to(note->shard, note->state) = note->next;
	note->shard->count--;
	note->state = NULL;
}

/* Ends the block of a note that has no holds, and drops the shard's lock. */
static void end_block(struct note *note)
{
	struct pb_state *state = note->state;
	uint64_t word;

	unlink_note(note);
	if (note->forget)
		note->forget(state, note->what, pb_load(&state->word));
	word = atomic_exchange(&state->word, 0);
	pb_unlock(&note->shard->lock);

	if (note->recycle)
		note->recycle(state, note->what, word);
	if (note->watcher)
		note->watcher->freed(note->watcher);
	free(note);
}

static void leave_block(struct note *note)
{
	struct pb_state *state = note->state;

	unlink_note(note);
	atomic_fetch_and(&state->word, ~PB_NOTED);
}

static int annotate(struct pb_state *state, struct pb_ref *owner, struct pb_watcher *watcher)
{
	struct shard *shard = lock_shard(state);
	struct note *note;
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
	struct note *note = *link_to(shard, state);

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
	const struct note *note = *link_to(shard, state);
	bool owned = note && note->owner;

	pb_unlock(&shard->lock);
	return owned;
}

static int take_owner(const struct pb_block *block, void *owner)
{
	struct shard *shard = lock_shard(block->state);
	const struct note *note = *link_to(shard, block->state);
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

static int free_noted(struct note *note, pb_recycle_fn recycle, pb_recycle_fn forget, void *what)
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
		struct note *note;
		struct shard *shard;

		if (word) {
			if (recycle)
				recycle(state, what, word);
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
	struct note *note;
	int err = get_note(shard, state, &note);

	if (note)
		return free_noted(note, NULL, forget, what);
	pb_unlock(&shard->lock);
	return err ? pb_block_free(state, NULL, NULL) : -ENOENT;
}

/* One of the blocks around an address. The first of a chain stands for them all. */
struct pb_hold {
	struct note *note;
	struct pb_hold *next;
};

struct taken {
	struct pb_hold *first, **end;
	const struct pb_state *innermost;
	uintptr_t low, high; /* what all of them cover */
};

static int take_hold(const struct pb_block *block, void *context)
{
	uintptr_t base = (uintptr_t)block->base;
	struct taken *taken = context;
	struct pb_hold *hold;
	struct shard *shard;
	int err;

	if (block->state == taken->innermost)
		return 0;
	hold = pb_zalloc(sizeof(*hold));
	if (!hold)
		return -ENOMEM;
	shard = lock_shard(block->state);
	err = get_note(shard, block->state, &hold->note);
	if (hold->note && (!hold->note->owner || pb_ref_try_get(hold->note->owner))) {
		hold->note->holds++;
		taken->low = pb_max(taken->low, base);
		taken->high =
			pb_min(taken->high, base + pb_word_size(pb_load(&block->state->word)));
		taken->innermost = taken->first ? taken->innermost : block->state;
		*taken->end = hold;
		taken->end = &hold->next;
		hold = NULL;
	}
	pb_unlock(&shard->lock);
	free(hold);
	return err;
}

int pb_hold_take(const void *ptr, struct pb_hold **hold, void **base, size_t *size)
{
	struct taken taken = { .end = &taken.first, .high = UINTPTR_MAX };
	int err = pb_blocks_around(ptr, take_hold, &taken);

	if (err) {
		pb_hold_put(taken.first);
		(void)pb_fail_metadata();
	}
	*hold = err ? NULL : taken.first;
	*base = (void *)taken.low;
	*size = *hold ? taken.high - taken.low : 0;
	return err;
}

static void put_note(struct note *note)
{
	struct shard *shard = note->shard;
	struct pb_ref *owner;

	pb_lock(&shard->lock);
	owner = note->owner;
	if (!--note->holds) {
		if (note->state && !(pb_load(&note->state->word) & PB_LIVE)) {
			end_block(note);
			return;
		}
		if (note->state && !owner && !note->watcher)
			leave_block(note);
		if (!note->state)
			free(note);
	}
	pb_unlock(&shard->lock);
	if (owner)
		pb_ref_put(owner);
}

void pb_hold_put(struct pb_hold *hold)
{
	for (struct pb_hold *next; hold; hold = next) {
		next = hold->next;
		put_note(hold->note);
		free(hold);
	}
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
