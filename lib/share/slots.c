// SPDX-License-Identifier: MIT
/*
 * Slots changing hands. Each change is one compare-and-swap of the slot's word, so a process may
 * die between any two instructions, and there is no lock for it to take along.
 */
#include "base/clock.h"
#include "base/error.h"
#include "base/futex.h"
#include "base/lifeline.h"
#include "share/slots.h"

/* How many members' fates one search for the dead remembers. */
#define FATES 64

/* Keeps tickets apart from slot numbers, and exact in a double. */
#define TICKET_MARK ((int64_t)1 << (PB_SLOT_BITS + PB_OFFER_BITS))

int pb_slots_check(const struct pinbuf_slots *pool)
{
	if (unlikely(!pool))
		return pb_fail(EINVAL, "the pool is NULL; check the call that made it");
	if (unlikely(pool->region->absent))
		return pb_fail(
			EFAULT,
			"this child did not inherit the pool; open it from a descriptor, or drop PINBUF_REGION_NO_INHERIT");
	return 0;
}

int pb_slots_check_slot(const struct pinbuf_slots *pool, int slot)
{
	int err = pb_slots_check(pool);

	if (!err && unlikely((unsigned int)slot >= pool->layout.count))
		return pb_fail(EINVAL, "there is no slot %d; pass a number below %u", slot,
			       pool->layout.count);
	return err;
}

/* The handle's member number, or 0 with the error set. */
static uint32_t enter(struct pinbuf_slots *pool)
{
	return pb_slots_check(pool) ? 0 : pb_member_join(&pool->member, pool->region);
}

static bool change(struct pinbuf_slots *pool, size_t slot, uint64_t from, uint64_t to)
{
	return atomic_compare_exchange_strong(&pool->words[slot], &from, to);
}

/*
 * A waiter makes the bell odd and then reads the words; whoever frees a slot writes its word and
 * then reads the bell. All four are sequentially consistent, so one of the two sees the other.
 */
static void ring(struct pinbuf_slots *pool)
{
	unsigned int bell = atomic_load(pool->bell);

	if ((bell & 1) && atomic_compare_exchange_strong(pool->bell, &bell, bell + 1))
		pb_futex_wake_all(pool->bell, PB_FUTEX_SHARED);
}

/* Returns the slot, or -1. */
static int take_free(struct pinbuf_slots *pool, uint32_t self)
{
	uint32_t count = pool->layout.count;
	uint32_t slot = pb_load(&pool->cursor);

	for (uint32_t left = count; left; left--, slot = slot + 1 < count ? slot + 1 : 0) {
		uint64_t word = atomic_load(&pool->words[slot]);

		if (!pb_slot_member(word) &&
		    change(pool, slot, word, pb_slot_held_by(word, self))) {
			pb_store(&pool->cursor, slot);
			return (int)slot;
		}
	}
	return -1;
}

static int recover(struct pinbuf_slots *pool, uint32_t self)
{
	struct {
		uint32_t member;
		bool dead;
	} fates[FATES] = { 0 }, *fate;
	int freed = 0;

	/* Through the wrong file, everyone would look dead. */
	if (pb_member_lives(pool->region, self) != 1)
		return pb_fail(
			EBADF,
			"descriptor %d no longer stands for the pool; leave the library's descriptors open",
			pool->region->fd);

	for (size_t slot = 0; slot < pool->layout.count; slot++) {
		uint64_t word = atomic_load(&pool->words[slot]), next;
		uint32_t member = pb_slot_member(word);

		if (!member || member == self)
			continue;
		fate = &fates[member % FATES];
		if (fate->member != member) {
			fate->member = member;
			fate->dead = !pb_member_lives(pool->region, member);
		}
		if (!fate->dead)
			continue;
		next = pb_slot_vacated(pool, slot, word, false);
		freed += change(pool, slot, word, next) && !pb_slot_member(next);
	}
	if (freed)
		ring(pool);
	return freed;
}

int pinbuf_slots_recover(struct pinbuf_slots *pool)
{
	uint32_t self = enter(pool);

	return self ? recover(pool, self) : pb_errno();
}

/* Sleeps for up to @ns, unless it finds a slot, which it returns; else -1. */
static int take_or_sleep(struct pinbuf_slots *pool, uint32_t self, int64_t ns)
{
	unsigned int bell = atomic_fetch_or(pool->bell, 1) | 1;
	int slot = take_free(pool, self);

	if (slot < 0)
		pb_futex_wait(pool->bell, bell, ns, PB_FUTEX_SHARED);
	return slot;
}

static int time_out(const struct pinbuf_slots *pool)
{
	if (pb_lifeline_probe(pool->region->fd, PB_FIRST_HEIR, pool->layout.count) > 0)
		return pb_fail_quickly(
			ETIMEDOUT,
			"no slot came free in time, and those held at a fork() are set aside for the child; let it end, or fork with none held");
	return pb_fail_quickly(ETIMEDOUT, "no slot came free in time; release some, or make more");
}

static pb_noinline int wait_for_slot(struct pinbuf_slots *pool, uint32_t self, int64_t timeout_ns)
{
	int64_t now = pb_now_ns(), patrol = now, deadline = pb_deadline_ns(timeout_ns);
	int slot = -1;

	for (; slot < 0; now = pb_now_ns()) {
		if (now >= patrol || now >= deadline) {
			int err = recover(pool, self);

			if (err < 0)
				return err;
			patrol = now + PB_PATROL_NS;
		}
		if (now >= deadline) {
			slot = take_free(pool, self);
			break;
		}
		slot = take_or_sleep(pool, self, (patrol < deadline ? patrol : deadline) - now);
	}
	return slot < 0 ? time_out(pool) : slot;
}

int pinbuf_slots_acquire(struct pinbuf_slots *pool, int64_t timeout_ns)
{
	uint32_t self = enter(pool);
	int slot;

	if (unlikely(!self))
		return pb_errno();
	slot = take_free(pool, self);
	return likely(slot >= 0) ? slot : wait_for_slot(pool, self, timeout_ns);
}

/* Frees or offers a slot that this handle holds. *@next is its new word. */
static int give_up(struct pinbuf_slots *pool, int slot, bool offer, uint64_t *next)
{
	int err = pb_slots_check_slot(pool, slot);
	uint32_t self;
	uint64_t word;

	if (err)
		return err;
	self = pb_member_number(&pool->member);
	word = pb_load(&pool->words[slot]);
	if (self && pb_slot_is_held(word, self)) {
		*next = offer ? pb_slot_offered_by(word, self) :
				pb_slot_vacated(pool, (size_t)slot, word, true);
		if (change(pool, (size_t)slot, word, *next))
			return 0;
	}
	return pb_fail(EPERM, "this handle does not hold slot %d; acquire or claim it first", slot);
}

int pinbuf_slots_release(struct pinbuf_slots *pool, int slot)
{
	uint64_t word;
	int err = give_up(pool, slot, false, &word);

	if (err)
		return err;
	pb_store(&pool->cursor, (unsigned int)slot);
	ring(pool);
	return 0;
}

static int64_t ticket_of(size_t slot, uint64_t word)
{
	return TICKET_MARK | (int64_t)(pb_slot_offers(word) << PB_SLOT_BITS | slot);
}

int64_t pinbuf_slots_offer(struct pinbuf_slots *pool, int slot)
{
	uint64_t word;
	int err = give_up(pool, slot, true, &word);

	return err ? err : ticket_of((size_t)slot, word);
}

int pinbuf_slots_claim(struct pinbuf_slots *pool, int64_t ticket)
{
	size_t slot = (size_t)ticket % PB_MAX_SLOTS;
	uint32_t self = enter(pool);
	uint64_t word;

	if (!self)
		return pb_errno();
	if (ticket / TICKET_MARK != 1 || slot >= pool->layout.count)
		return pb_fail(EINVAL,
			       "%jd is no ticket of this pool; get one from pinbuf_slots_offer()",
			       (intmax_t)ticket);

	/* An offer stays the same while it passes from a handle that closes to the maker. */
	word = pb_load(&pool->words[slot]);
	while (pb_slot_is_offered(word) && ticket_of(slot, word) == ticket)
		if (atomic_compare_exchange_weak(&pool->words[slot], &word,
						 pb_slot_held_by(word, self)))
			return (int)slot;
	return pb_fail(
		ESTALE,
		"the ticket for slot %zu has been used, or its sender ended without closing the pool; drop it",
		slot);
}

void pb_slots_let_go(struct pinbuf_slots *pool)
{
	uint32_t self = pb_member_number(&pool->member);

	if (!self)
		return;
	for (size_t slot = 0; slot < pool->layout.count; slot++) {
		uint64_t word = pb_load(&pool->words[slot]), next = word;

		if (pb_slot_member(word) != self)
			continue;
		if (!pb_slot_is_offered(word))
			next = pb_slot_vacated(pool, slot, word, true);
		if (pb_slot_is_offered(next))
			next = pb_slot_held_by(next, pool->layout.maker) | PB_SLOT_OFFERED;
		change(pool, slot, word, next);
	}
	ring(pool);
}
