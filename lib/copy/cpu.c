// SPDX-License-Identifier: MIT
/* Runs a large copy: threads take turns at its steps, so a slow one holds nobody up. */
#include "base/error.h"
#include "base/lock.h"
#include "base/workers.h"
#include "copy/cpu.h"

#define STEPS_A_BATCH 512

struct pb_copy_tuning pb_copy_tuning = {
	.large = 4 * PB_MIB, /* below this, waking a worker can cost more than it saves */
	.turn = 512 * PB_KIB,
};

struct large_copy {
	void (*copy)(const struct pb_step *steps, size_t count);
	const struct pb_feed *feed;
	struct pb_lock lock; /* guards the two below */
	struct pb_cursor next;
	size_t taken;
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

bool pb_copy_streams(size_t bytes)
{
	return bytes >= pb_copy_tuning.large && bytes >= stream_from();
}

const struct pb_vectors *pb_copy_vectors(void)
{
	const struct pb_vectors *const *vectors = pb_all_vectors;

	if (pb_copy_tuning.vectors)
		return pb_copy_tuning.vectors;
	while (!(*vectors)->usable())
		vectors++;
	return *vectors;
}

/* With no @copy, it only moves @at on. */
static void walk(const struct pb_feed *feed, struct pb_cursor *at, size_t bytes,
		 void (*copy)(const struct pb_step *steps, size_t count))
{
	struct pb_step steps[STEPS_A_BATCH];

	while (bytes) {
		size_t count = feed->read(feed, at, &bytes, steps, STEPS_A_BATCH);

		if (copy)
			copy(steps, count);
	}
	pb_end_streaming();
}

/* Where segments are alike, a division finds a turn's start, and threads share nothing. */
static void take_even_turn(void *context, size_t turn)
{
	const struct large_copy *copy = context;
	size_t start = turn * pb_copy_tuning.turn, size = copy->feed->even_size;
	struct pb_cursor at = { { start / size, start / size }, { start % size, start % size } };

	walk(copy->feed, &at, pb_min(pb_copy_tuning.turn, copy->feed->bytes - start), copy->copy);
}

static void take_next_turn(void *context, size_t unused)
{
	struct large_copy *copy = context;
	struct pb_cursor at;
	size_t bytes;

	pb_lock(&copy->lock);
	at = copy->next;
	bytes = pb_min(pb_copy_tuning.turn, copy->feed->bytes - copy->taken);
	copy->taken += bytes;
	walk(copy->feed, &copy->next, bytes, NULL);
	pb_unlock(&copy->lock);
	walk(copy->feed, &at, bytes, copy->copy);
}

void pb_copy_feed(const struct pb_feed *feed)
{
	struct large_copy copy = { .copy = pb_copy_steps, .feed = feed };

	if (pb_copy_streams(feed->bytes))
		copy.copy = pb_copy_vectors()->stream;
	if (feed->bytes < pb_copy_tuning.large)
		walk(feed, &copy.next, feed->bytes, copy.copy);
	else
		pb_parallel((feed->bytes - 1) / pb_copy_tuning.turn + 1,
			    feed->even_size ? take_even_turn : take_next_turn, &copy);
}
