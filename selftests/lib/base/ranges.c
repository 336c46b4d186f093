// SPDX-License-Identifier: GPL-2.0
/* The range set against a plain array, and the grace periods that let it be read without a lock. */
#include "base/grace.h"
#include "base/ranges.h"
#include "common/library.h"

#define SLOTS 300

static struct pb_ranges set;

static struct member {
	struct pb_range range;
	bool present;
	int visits;
} members[SLOTS];

static int count_visit(struct pb_range *range, void *context)
{
	container_of(range, struct member, range)->visits++;
	return 0;
}

/* Near either end of the address space, on a coarse grid so that edges often coincide. */
static struct pb_range random_range(uint64_t *random)
{
	uintptr_t length =
		test_random_size(random, 1, test_random(random) % 8 ? 512 : SIZE_MAX / 4);
	uintptr_t start = test_random_below(random, 256) * 8;

	if (test_random(random) % 4)
		return (struct pb_range){ .start = start, .end = start + length };
	return (struct pb_range){ .start = ~start - length, .end = ~start };
}

TEST(visits_exactly_the_overlapping_ranges)
{
	uint64_t random = test_seed();

	for (int step = test_is_slow() ? 2000 : 20000; step; step--) {
		struct member *member = &members[test_random_below(&random, SLOTS)];
		struct pb_range query = random_range(&random);

		if (member->present) {
			pb_ranges_remove(&set, &member->range);
		} else {
			member->range = random_range(&random);
			pb_ranges_add(&set, &member->range);
		}
		member->present = !member->present;
		pb_ranges_visit(&set, query.start, query.end, count_visit, NULL);
		for (member = members; member < members + SLOTS; member++) {
			ASSERT_EQ(member->present && member->range.start < query.end &&
					  member->range.end > query.start,
				  member->visits);
			member->visits = 0;
		}
	}
}

static const struct pb_deferred *watched;
static bool reclaimed;

static void reclaim(struct pb_deferred *deferred)
{
	reclaimed |= deferred == watched;
	free(deferred);
}

/* Reclaiming happens in later calls, so these keep it going. */
static void retire_others(void)
{
	for (int i = 0; i < 8; i++)
		pb_grace_defer(malloc(sizeof(struct pb_deferred)), reclaim);
}

static void check_reader_protects(unsigned int ticket)
{
	struct pb_deferred *deferred = malloc(sizeof(*deferred));

	watched = deferred;
	pb_grace_defer(deferred, reclaim);
	retire_others();
	CHECK(!reclaimed);
	pb_grace_leave(ticket);
	retire_others();
	CHECK(reclaimed);
}

TEST(nothing_is_reclaimed_under_a_reader)
{
	unsigned int outer = pb_grace_enter();

	pb_grace_leave(pb_grace_enter());
	check_reader_protects(outer);
}

/* As when the callback of a walk forks. */
TEST(a_reader_that_forks_is_one_in_the_child_too)
{
	unsigned int ticket = pb_grace_enter();
	pid_t child = fork();

	check_reader_protects(ticket);
	if (!child)
		_exit(0);
	EXPECT_EQ(0, test_wait(child));
}

static void *begin_reading(void *number)
{
	pb_grace_enter();
	return NULL;
}

TEST(a_child_does_not_wait_for_readers_that_it_lacks)
{
	pid_t child;

	on_threads(1, begin_reading);
	child = fork();
	if (!child) {
		check_reader_protects(pb_grace_enter());
		_exit(0);
	}
	EXPECT_EQ(0, test_wait(child));
}

TEST_HARNESS_MAIN
