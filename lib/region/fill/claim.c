// SPDX-License-Identifier: MIT
/* Granting claims. A look at the room costs tens of microseconds, so one serves for many slices. */
#include "base/clock.h"
#include "base/fork.h"
#include "base/lock.h"
#include "region/fill/claim.h"
#include "region/fill/linger.h"
#include "region/region.h"

/* A look entitles a process to this fraction of what is spare, so that as many can race. */
#define RACERS 16
/* It is out of date once others could have taken all that, or the limit may well have changed. */
#define BYTES_PER_NS 32
#define MOST_AGE_NS (NS_PER_SECOND / 10)
/* A large region can afford to start from a more recent one. */
#define RECENT_NS (NS_PER_SECOND / 100)
/* Enough spare memory for a share that keeps every thread busy. */
#define PLENTY (1024 * PB_MIB)
#define MOST_SLACK (4 * PB_MIB)

/* The lock also guards each struct pb_claims. */
static struct ledger {
	struct pb_lock lock;
	struct pb_cond settled;
	struct pb_room room; /* at the last look */
	int64_t looked_ns;
	uint64_t credit; /* what may be granted before the next look */
	uint64_t unsettled; /* granted, and perhaps not yet in the kernel's figures */
} ledger;

static void forget(void)
{
	ledger = (struct ledger){ 0 };
}

PB_ON_FORK(PB_FORK_REGION, NULL, NULL, forget);

static void look(uint64_t needed, bool no_swap)
{
	ledger.looked_ns = pb_now_ns();
	ledger.room = pb_room(needed + PLENTY, no_swap ? PB_ROOM_NO_SWAP : 0);
	ledger.credit = ledger.room.spare / RACERS;
}

/* @starting is the size of a region that is about to be begun, or 0. */
static bool is_up_to_date(size_t starting)
{
	uint64_t age = (uint64_t)(pb_now_ns() - ledger.looked_ns);

	return age < ledger.room.spare / BYTES_PER_NS &&
	       age < (starting >= PB_LARGE_REGION ? RECENT_NS : MOST_AGE_NS);
}

/* The first claim asks for all of the region, so that a hopeless one is refused at once. */
static bool has_credit(const struct pb_claims *claims, size_t slice)
{
	size_t starting = claims->granted ? 0 : claims->size;

	return ledger.credit >= pb_max(starting, slice) && is_up_to_date(starting);
}

/*
 * The rest of a region, with its page tables. The kernel's figures are rough, so the first claim
 * asks for a little more: a region that barely fits is refused then, and not when it is nearly full.
 */
static uint64_t still_needed(const struct pb_claims *claims)
{
	uint64_t rest = claims->size - claims->granted;

	return rest + rest / (pb_page_size() / sizeof(uint64_t)) +
	       (claims->granted ? 0 : pb_min(claims->size / 16, MOST_SLACK));
}

/* Near the limit, fewer threads fill at once, down to one. */
static bool is_crowded(size_t slice)
{
	return ledger.unsettled && ledger.unsettled + slice > ledger.room.spare / RACERS;
}

static bool await_lingering(void)
{
	bool waited;

	pb_unlock(&ledger.lock);
	waited = pb_nap_before(pb_lingering_deadline());
	pb_lock(&ledger.lock);
	return waited;
}

static bool await_turn(struct pb_claims *claims, size_t slice)
{
	while (!claims->refused) {
		uint64_t needed = ledger.unsettled + still_needed(claims);

		if (!is_crowded(slice)) {
			if (!claims->no_swap && has_credit(claims, slice))
				return true;
			look(needed, claims->no_swap);
			if (ledger.room.spare >= needed)
				return true;
			ledger.credit = 0;
			claims->room = ledger.room;
		}
		if (ledger.unsettled)
			pb_cond_wait(&ledger.settled, &ledger.lock, PB_FOREVER);
		else if (!await_lingering())
			claims->refused = true;
	}
	return false;
}

bool pb_claim(struct pb_claims *claims, size_t slice)
{
	bool granted;

	pb_lock(&ledger.lock);
	granted = await_turn(claims, slice);
	if (granted) {
		ledger.credit -= ledger.credit < slice ? ledger.credit : slice;
		ledger.unsettled += slice;
		claims->granted += slice;
	}
	pb_unlock(&ledger.lock);
	return granted;
}

void pb_claim_settle(size_t slice)
{
	pb_lock(&ledger.lock);
	ledger.unsettled -= slice;
	pb_cond_wake_all(&ledger.settled);
	pb_unlock(&ledger.lock);
}

uint64_t pb_limited_group(size_t size)
{
	uint64_t group;

	pb_lock(&ledger.lock);
	if (!is_up_to_date(size))
		look(0, false);
	group = ledger.room.group;
	pb_unlock(&ledger.lock);
	return group;
}
