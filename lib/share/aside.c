// SPDX-License-Identifier: MIT
/*
 * Setting aside the slots that a handle holds at a fork.
 *
 * Each slot has a member number of its own, its heir, which the fork's lifeline keeps alive. A
 * release gives the slot to the heir while that lives. So any peer of any release takes it back
 * in the end, as it does the slots of all the dead, and this process need not be there for it.
 */
#include <stdlib.h>

#include "alloc/alloc.h"
#include "base/error.h"
#include "base/fork.h"
#include "base/lifeline.h"
#include "region/import.h"
#include "share/slots.h"

/* The kernel keeps a file's locks in a list. The last that a fork takes covers all the rest. */
#define MOST_LOCKS 256

enum fate {
	UNSEEN,
	SEEN,
	SEEN_WITHOUT_LIFELINE
};

static struct pb_lock lock; /* guards the list */
static struct pb_list handles = PB_LIST_INIT(handles);

void pb_slots_watch(struct pinbuf_slots *pool, bool watched)
{
	pb_lock(&lock);
	if (watched)
		pb_list_add(&pool->link, &handles);
	else
		pb_list_del(&pool->link);
	pb_unlock(&lock);
}

uint64_t pb_slot_vacated(struct pinbuf_slots *pool, size_t slot, uint64_t word, bool ours)
{
	enum fate fate = ours ? pb_load(&pool->fates[slot]) : SEEN;
	uint32_t heir = PB_FIRST_HEIR + (uint32_t)slot;

	if (likely(fate == UNSEEN))
		return pb_slot_held_by(word, 0);
	if (ours)
		pb_store(&pool->fates[slot], UNSEEN);
	/* An offer whose ticket nobody has. */
	if (fate == SEEN_WITHOUT_LIFELINE)
		return pb_slot_offered_by(word, pb_slot_member(word));
	if (!pb_member_lives(pool->region, heir))
		return pb_slot_held_by(word, 0);
	/* It counts as an offer, so that whoever saw an earlier heir dead cannot free it now. */
	return pb_slot_offered_by(word, heir) & ~PB_SLOT_OFFERED;
}

/* The first slot from @slot on of which @held says whether the handle holds it; or the count. */
static size_t next_slot(const struct pinbuf_slots *pool, size_t slot, bool held)
{
	uint32_t self = pb_member_number(&pool->member);

	while (slot < pool->layout.count &&
	       pb_slot_is_held(pb_load(&pool->words[slot]), self) != held)
		slot++;
	return slot;
}

static void *new_lifeline(const struct pinbuf_slots *pool, size_t slot)
{
	size_t count = pool->layout.count;
	bool locked = pb_member_lives(pool->region, pb_member_number(&pool->member)) == 1;
	int fd = locked ? pb_region_reopen(pool->region) : -1;
	void *page;

	if (fd < 0)
		return NULL;
	for (int locks = 1; locked && slot < count; locks++) {
		size_t end = locks < MOST_LOCKS ? next_slot(pool, slot + 1, false) : count;

		locked = pb_lifeline_lock(fd, PB_FIRST_HEIR + slot, end - slot, true);
		slot = next_slot(pool, end, true);
	}
	page = locked ? pb_lifeline_map(fd) : NULL;
	pb_close(fd);
	return page;
}

static void set_aside(struct pinbuf_slots *pool)
{
	size_t slot = next_slot(pool, 0, true);

	if (slot == pool->layout.count)
		return;
	pool->bequest = calloc(1, sizeof(*pool->bequest));
	if (pool->bequest)
		pool->bequest->page = new_lifeline(pool, slot);
	for (; slot < pool->layout.count; slot = next_slot(pool, slot + 1, true))
		if (!pool->bequest || !pool->bequest->page)
			pb_store(&pool->fates[slot], SEEN_WITHOUT_LIFELINE);
		else if (pb_load(&pool->fates[slot]) == UNSEEN)
			pb_store(&pool->fates[slot], SEEN);
}

static void before_fork(void)
{
	struct pinbuf_slots *pool;
	int cancellation;

	pb_lock(&lock);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
	pb_list_for_each(pool, &handles, link)
		if (pb_member_number(&pool->member) &&
		    !(pool->region->style.flags & PINBUF_REGION_NO_INHERIT))
			set_aside(pool);
	pthread_setcancelstate(cancellation, NULL);
}

static void in_parent(void)
{
	struct pinbuf_slots *pool;

	pb_list_for_each(pool, &handles, link)
		pb_bequests_drop(&pool->bequest);
	pb_unlock(&lock);
}

/* The child can read the slots for as long as it has the region, with or without the handle. */
static void in_child(void)
{
	struct pinbuf_slots *pool;

	pb_list_for_each(pool, &handles, link) {
		struct pb_span *span = pb_load(&pool->region->user);

		if (!pool->bequest)
			continue;
		pool->bequest->next = span->bequests;
		span->bequests = pool->bequest;
		pool->bequest = NULL;
	}
	pb_unlock(&lock);
}

PB_ON_FORK(PB_FORK_SHARE, before_fork, in_parent, in_child);
