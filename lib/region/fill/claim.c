// SPDX-License-Identifier: MIT
/* Granting claims. A look at the room costs tens of microseconds, so one serves for many portions. */
#include <string.h>

#include "base/clock.h"
#include "base/fork.h"
#include "base/lock.h"
#include "base/settings.h"
#include "region/backend/hold.h"
#include "region/fill/fill.h"

/* A look is out of date once others could have taken all that is spare, or the limit changed. */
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
	struct pb_nodes nodes; /* that it was for */
	int64_t looked_ns;
	uint64_t credit; /* what may be granted before the next look */
	uint64_t unsettled; /* granted, and perhaps not yet in the kernel's figures */
} ledger;

static void forget(void)
{
	ledger = (struct ledger){ 0 };
}

PB_ON_FORK(PB_FORK_REGION, NULL, NULL, forget);

static bool look(uint64_t needed, const struct pb_nodes *nodes)
{
	ledger.nodes = *nodes;
	ledger.looked_ns = pb_now_ns();
	ledger.room = pb_room(needed + PLENTY, nodes);
	ledger.credit = ledger.room.spare >= needed ? ledger.room.spare / PB_RACERS : 0;
	return ledger.room.spare >= needed;
}

/* The first claim asks for all of the region, so that a hopeless one is refused at once. */
static bool has_credit(const struct pb_claims *claims, size_t portion, const struct pb_nodes *nodes)
{
	uint64_t age = (uint64_t)(pb_now_ns() - ledger.looked_ns);
	uint64_t asked = claims->granted ? portion : claims->size;

	return ledger.credit >= asked && age < ledger.room.spare / BYTES_PER_NS &&
	       age < (!claims->granted && asked >= PB_LARGE_REGION ? RECENT_NS : MOST_AGE_NS) &&
	       !memcmp(&ledger.nodes, nodes, sizeof(*nodes));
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
static bool is_crowded(size_t portion)
{
	return ledger.unsettled && ledger.unsettled + portion > ledger.room.spare / PB_RACERS;
}

static bool await_turn(struct pb_claims *claims, size_t portion, const struct pb_nodes *nodes)
{
	int64_t deadline = 0;
	bool may_come_back;

	while (!claims->refused) {
		uint64_t needed = ledger.unsettled + still_needed(claims);

		if (!is_crowded(portion)) {
			if (has_credit(claims, portion, nodes) || look(needed, nodes))
				return true;
			claims->room = ledger.room;
		}
		if (ledger.unsettled) {
			pb_cond_wait(&ledger.settled, &ledger.lock, PB_FOREVER);
			continue;
		}
		pb_unlock(&ledger.lock);
		may_come_back = pb_uring_await(&deadline);
		pb_lock(&ledger.lock);
		claims->refused |= !may_come_back;
	}
	return false;
}

bool pb_claim(struct pb_claims *claims, size_t portion)
{
	bool granted = !pb_checks_room();
	struct pb_nodes nodes;

	if (!claims->nodes)
		pb_bound_nodes(&nodes);
	pb_lock(&ledger.lock);
	granted = granted || await_turn(claims, portion, claims->nodes ?: &nodes);
	if (granted) {
		ledger.credit = pb_less(ledger.credit, portion);
		ledger.unsettled += portion;
		claims->granted += portion;
	}
	pb_unlock(&ledger.lock);
	return granted;
}

void pb_claim_settle(size_t portion)
{
	pb_lock(&ledger.lock);
	ledger.unsettled -= portion;
	pb_cond_wake_all(&ledger.settled);
	pb_unlock(&ledger.lock);
}

uint64_t pb_largest_claim(const struct pb_room *room)
{
	/* Only these count the free pages on the CPUs' own lists as used, and those come and go. */
	bool drifts = room->kind == PB_LIMIT_MACHINE || room->kind == PB_LIMIT_NODES;
	uint64_t spare = pb_less(room->spare, drifts ? room->margin : 0);
	uint64_t overhead = 2 * (still_needed(&(struct pb_claims){ .size = spare }) - spare);

	return (spare - overhead) / pb_page_size() * pb_page_size();
}
