// SPDX-License-Identifier: MIT
/* Runs a large copy: threads take turns at its steps, so a slow one holds nobody up. */
#include "base/error.h"
#include "base/lock.h"
#include "base/workers.h"
#include "copy/cpu.h"

#define STEPS_A_TURN 256

struct pb_copy_tuning pb_copy_tuning = {
	.large = 4 * PB_MIB, /* below this, waking a worker can cost more than it saves */
	.turn = 512 * PB_KIB,
};

struct large_copy {
	void (*copy)(const struct pb_step *steps, size_t count);
	struct pb_lock lock; /* guards the two below */
	struct pb_feed *feed;
	size_t left;
};

int pb_fail_null_side(enum pb_side side)
{
	return pb_fail(EINVAL,
		       "the %s has bytes at NULL; check the allocation that should have made it",
		       pb_side_name(side));
}

/* From half the cache on, the two sides no longer fit. A big cache is shared by many cores. */
static size_t stream_from(void)
{
	static atomic_size_t known;
	long cache = 0;

	if (pb_copy_tuning.stream_from)
		return pb_copy_tuning.stream_from;
	if (!pb_load(&known)) {
#ifdef _SC_LEVEL3_CACHE_SIZE
		cache = sysconf(_SC_LEVEL3_CACHE_SIZE);
#endif
		pb_store(&known, pb_min(cache > 0 ? (size_t)cache / 2 : SIZE_MAX, 16 * PB_MIB));
	}
	return pb_load(&known);
}

static const struct pb_streamer *best_streamer(void)
{
	const struct pb_streamer *streamer = pb_streamers;

	if (pb_copy_tuning.streamer)
		return pb_copy_tuning.streamer;
	while (!streamer->usable())
		streamer++;
	return streamer;
}

static size_t take_turn(struct large_copy *copy, struct pb_step *steps)
{
	size_t count = 0, turn, wanted;

	pb_lock(&copy->lock);
	turn = pb_min(copy->left, pb_copy_tuning.turn);
	for (wanted = turn; wanted && count < STEPS_A_TURN; wanted -= steps[count++].size)
		steps[count] = copy->feed->next(copy->feed, wanted);
	copy->left -= turn - wanted;
	pb_unlock(&copy->lock);
	return count;
}

static void take_turns(void *context, size_t index)
{
	struct large_copy *copy = context;
	struct pb_step steps[STEPS_A_TURN];

	for (size_t count = take_turn(copy, steps); count; count = take_turn(copy, steps))
		copy->copy(steps, count);
}

void pb_copy_large(struct pb_feed *feed, size_t bytes)
{
	struct large_copy copy = { .copy = pb_copy_steps, .feed = feed, .left = bytes };

	if (bytes >= stream_from())
		copy.copy = best_streamer()->copy;
	pb_parallel(pb_min(bytes / pb_copy_tuning.turn / 2 + 1, pb_parallelism()), take_turns,
		    &copy);
}
