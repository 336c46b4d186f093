// SPDX-License-Identifier: MIT
/* Grace periods. Readers count themselves in one of two phases, which drain in turn. */
#include "base/fork.h"
#include "base/grace.h"
#include "base/lock.h"

#define STRIPES 64

/* Threads spread over stripes, so that readers do not fight for one cache line. */
static struct {
	_Alignas(PB_CACHE_LINE) atomic_uint readers[2];
} stripes[STRIPES];

static atomic_uint phase;
static atomic_uint threads_seen;
static pb_thread_local unsigned int thread_number;
static pb_thread_local unsigned int own_readers[2]; /* all that a forked child has */

/* Guards the two lists and changes of phase. */
static struct pb_lock lock;
static struct pb_deferred *fresh; /* has yet to see both phases empty */
static struct pb_deferred *aged; /* has seen one */

unsigned int pb_grace_enter(void)
{
	unsigned int side = pb_load(&phase);
	unsigned int stripe;

	if (unlikely(!thread_number))
		thread_number = ++threads_seen;
	stripe = (thread_number - 1) % STRIPES;
	atomic_fetch_add(&stripes[stripe].readers[side], 1);
	own_readers[side]++;
	return stripe * 2 + side;
}

void pb_grace_leave(unsigned int ticket)
{
	own_readers[ticket % 2]--;
	atomic_fetch_sub_explicit(&stripes[ticket / 2].readers[ticket % 2], 1,
				  memory_order_release);
}

static bool is_drained(unsigned int side)
{
	/* Writes, not loads: a reader that comes after them must see the object unlinked. */
	for (size_t i = 0, used = pb_min(atomic_fetch_add(&threads_seen, 0), STRIPES); i < used;
	     i++)
		if (atomic_fetch_add(&stripes[i].readers[side], 0))
			return false;
	return true;
}

void pb_grace_defer(struct pb_deferred *deferred, void (*reclaim)(struct pb_deferred *deferred))
{
	struct pb_deferred *ripe = NULL;

	deferred->reclaim = reclaim;
	pb_lock(&lock);
	deferred->next = fresh;
	fresh = deferred;
	if (is_drained(!pb_load(&phase))) {
		ripe = aged;
		aged = fresh;
		fresh = NULL;
		pb_store(&phase, !pb_load(&phase));
	}
	pb_unlock(&lock);

	while (ripe) {
		struct pb_deferred *next = ripe->next;

		ripe->reclaim(ripe);
		ripe = next;
	}
}

static void before_fork(void)
{
	pb_lock(&lock);
}

static void in_parent(void)
{
	pb_unlock(&lock);
}

static void in_child(void)
{
	for (unsigned int i = 0; i < STRIPES; i++)
		for (int side = 0; side < 2; side++)
			pb_store(&stripes[i].readers[side],
				 i == (thread_number - 1) % STRIPES ? own_readers[side] : 0);
	pb_unlock(&lock);
}

PB_ON_FORK(PB_FORK_GRACE, before_fork, in_parent, in_child);
