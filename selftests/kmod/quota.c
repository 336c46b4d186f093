// SPDX-License-Identifier: GPL-2.0
/* The caps, and who is charged. */
#include <sched.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <time.h>

#include "fixture.h"

TEST_F(pinbuf, the_total_cap_is_exact_and_names_itself)
{
	struct pinbuf_ioc_create args = ARGS(create, .size = 3 * PAGE);
	uint64_t cap = self->before.total_bytes + 8 * PAGE;
	int fd;

	NEED_SYSTEM();
	ASSERT_EQ(0, write_number(MAX_TOTAL, cap));
	fd = create(self->device, 6 * PAGE);
	EXPECT_EQ(-EDQUOT, request(self->device, PINBUF_IOC_CREATE, &args));
	EXPECT_EQ(PINBUF_REFUSED_TOTAL, args.refusal.limit);
	EXPECT_EQ(cap, args.refusal.value);
	EXPECT_EQ(cap - 2 * PAGE, args.refusal.used);
	EXPECT_EQ(NULL, map(self->device, 3 * PAGE));
	EXPECT_EQ(EDQUOT, errno);
	EXPECT_EQ(-EDQUOT, pin(self->device, map_anonymous(3 * PAGE, MADV_NOHUGEPAGE), 3 * PAGE));
	EXPECT_EQ(6 * PAGE, RISE(total_bytes));

	EXPECT_GE(create(self->device, 2 * PAGE), 0);
	close(fd);
	EXPECT_GE(create(self->device, 6 * PAGE), 0);
}

TEST_F(pinbuf, a_cap_below_the_use_takes_nothing_away)
{
	unsigned char *bytes = map(self->device, PAGE);

	NEED_SYSTEM();
	stamp(bytes, PAGE, 0);
	ASSERT_EQ(0, write_number(MAX_TOTAL, 0));
	EXPECT_EQ(-EDQUOT, create(self->device, 1));
	EXPECT_TRUE(stamped(bytes, PAGE, 0));
}

TEST_F(pinbuf, one_user_at_their_cap_does_not_stop_another)
{
	struct pinbuf_ioc_create args = ARGS(create, .size = PAGE);

	NEED_SYSTEM();
	ASSERT_EQ(0, write_number(MAX_USER, HUGE_PAGE));
	ASSERT_EQ(0, charge_to(ALICE));
	ASSERT_GE(create(self->device, HUGE_PAGE), 0);
	EXPECT_EQ(-EDQUOT, request(self->device, PINBUF_IOC_CREATE, &args));
	EXPECT_EQ(PINBUF_REFUSED_USER, args.refusal.limit);
	EXPECT_EQ(HUGE_PAGE, args.refusal.value);
	EXPECT_EQ(HUGE_PAGE, args.refusal.used);

	ASSERT_EQ(0, charge_to(BOB));
	EXPECT_EQ(0, counters(self->device).user_bytes);
	EXPECT_EQ(BOB, info_of(create(self->device, HUGE_PAGE)).uid);
}

TEST_F(pinbuf, the_first_owner_is_credited_when_another_closes_last)
{
	int fd, gate[2];
	pid_t child;

	NEED_ROOT();
	ASSERT_EQ(0, pipe(gate));
	ASSERT_EQ(0, charge_to(ALICE));
	fd = create(self->device, 3 * PAGE);
	child = fork();
	if (!child) {
		close(gate[1]);
		_exit(setresuid(BOB, BOB, BOB) || create(self->device, PAGE) < 0 ||
		      read(gate[0], gate, 1) || close(fd) ||
		      counters(self->device).user_bytes != PAGE);
	}
	close(fd);
	EXPECT_EQ(3 * PAGE, counters(self->device).user_bytes);
	close(gate[1]);
	EXPECT_EQ(0, test_wait(child));
	EXPECT_EQ(0, counters(self->device).user_bytes);
}

/* As Alice, makes a user namespace; once root has mapped Bob into it, creates a region as him. */
static int create_as_subordinate(int device)
{
	if (setresuid(ALICE, ALICE, ALICE) || unshare(CLONE_NEWUSER))
		return 1;
	raise(SIGSTOP);
	if (setresuid(1, 1, 1) || create(device, PAGE) < 0)
		return 1;
	return raise(SIGSTOP);
}

TEST_F(pinbuf, the_users_of_a_namespace_share_the_cap_of_its_maker)
{
	char path[64];
	pid_t child;
	int status;

	NEED_SYSTEM();
	child = fork();
	if (!child)
		_exit(create_as_subordinate(self->device));
	ASSERT_TRUE(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
	snprintf(path, sizeof(path), "/proc/%d/uid_map", child);
	EXPECT_EQ(0, write_text(path, "1 %d 1\n", BOB));
	kill(child, SIGCONT);
	ASSERT_TRUE(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));

	EXPECT_EQ(0, charge_to(ALICE));
	EXPECT_EQ(PAGE, counters(self->device).user_bytes);
	kill(child, SIGCONT);
	EXPECT_EQ(0, test_wait(child));
}

TEST_F(pinbuf, pages_in_a_pipe_count_against_the_cap_until_read)
{
	struct iovec held = { map(self->device, HUGE_PAGE), 1 };
	int pipes[2];
	char byte;

	NEED_SYSTEM();
	ASSERT_EQ(0, write_number(MAX_TOTAL, self->before.total_bytes + HUGE_PAGE));
	ASSERT_EQ(0, pipe(pipes));
	ASSERT_EQ(1, vmsplice(pipes[1], &held, 1, 0));
	munmap(held.iov_base, HUGE_PAGE);
	EXPECT_EQ(-EDQUOT, create(self->device, PAGE));

	/* At once, with no wait for the reaper. */
	ASSERT_EQ(1, read(pipes[0], &byte, 1));
	EXPECT_GE(create(self->device, HUGE_PAGE), 0);
}

/* Leaves a page of the current user's lingering in a pipe. */
static bool linger(int device)
{
	struct iovec held = { map(device, PAGE), 1 };
	int pipes[2];

	return !pipe(pipes) && vmsplice(pipes[1], &held, 1, 0) == 1 && !munmap(held.iov_base, PAGE);
}

/* Counted rather than timed, since a busy host can stall a guest for any time. */
static long naps(void)
{
	struct rusage usage = {};

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

TEST_F(pinbuf, a_user_at_their_cap_waits_only_for_their_own_lingering_pages)
{
	struct timespec start, end;
	long before;

	NEED_SYSTEM();
	ASSERT_EQ(0, write_number(MAX_USER, PAGE));
	ASSERT_EQ(0, charge_to(BOB));
	ASSERT_GE(create(self->device, PAGE), 0);
	ASSERT_EQ(0, charge_to(ALICE));
	clock_gettime(CLOCK_MONOTONIC, &start);
	ASSERT_TRUE(linger(self->device));

	ASSERT_EQ(0, charge_to(BOB));
	before = naps();
	EXPECT_EQ(-EDQUOT, create(self->device, PAGE));
	EXPECT_LT(naps() - before, 5);

	ASSERT_EQ(0, charge_to(ALICE));
	EXPECT_EQ(-EDQUOT, create(self->device, PAGE));
	clock_gettime(CLOCK_MONOTONIC, &end);
	EXPECT_GT((end.tv_sec - start.tv_sec) * 1000 + (end.tv_nsec - start.tv_nsec) / 1000000,
		  500);
}

TEST_F(pinbuf, a_pin_is_refused_if_its_whole_huge_page_does_not_fit)
{
	unsigned char *bytes = map_anonymous(HUGE_PAGE, MADV_HUGEPAGE);
	struct pinbuf_ioc_pin args = ARGS(pin, .address = (uintptr_t)bytes, .size = PAGE);

	NEED_SYSTEM();
	bytes[0] = 1;
	NEED(smaps_bytes(bytes, "AnonHugePages:") > 0, "needs a transparent huge page");
	ASSERT_EQ(0, write_number(MAX_TOTAL, self->before.total_bytes + HUGE_PAGE - PAGE));
	EXPECT_EQ(-EDQUOT, request(self->device, PINBUF_IOC_PIN, &args));
	EXPECT_EQ(self->before.total_bytes, args.refusal.used);
	EXPECT_EQ(0, RISE(total_bytes));
}

TEST_F(pinbuf, caps_take_units_and_refuse_nonsense)
{
	const char *const bad[] = { "\n",	 "g",
				    "-1",	 "4x",
				    "1.5g",	 "4kk",
				    "16777216T", "99999999999999999999999999999999999" };

	NEED_SYSTEM();
	ASSERT_EQ(0, write_text(MAX_USER, "0x10k\n"));
	EXPECT_EQ(16 * KIB, counters(self->device).max_user_bytes);
	ASSERT_EQ(0, write_text(MAX_USER, "3T"));
	EXPECT_EQ(self->before.max_total_bytes, counters(self->device).max_user_bytes);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		EXPECT_EQ(-EINVAL, write_text(MAX_USER, "%s", bad[i]));
	EXPECT_EQ(3 * KIB * GIB, read_number(MAX_USER));
}

TEST_HARNESS_MAIN
