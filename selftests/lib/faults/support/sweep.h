/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A sweep runs a job again and again, failing its first, second, ... allocation or system call.
 * The library must get by without that one, or else refuse with an errno and a message, and then
 * take the same call again. Either way the job's checks hold, and nothing is left when it ends.
 */
#ifndef SELFTESTS_FAULTS_SWEEP_H
#define SELFTESTS_FAULTS_SWEEP_H

#include <dirent.h>

#include "common/library.h"

#include "inject.h"

/* A sweep is some hundred processes, which the debug kernel takes its time over. */
#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT 600

#define SIZE KiB(20)

/* Makes a call that fails with a negative number, once more if it is refused. Gives its result. */
#define TRY(call) REPEAT(call, #call, result_ < 0 ? (int)-result_ : 0)
/* The same for one that fails with NULL. */
#define GET(call) REPEAT(call, #call, result_ ? 0 : errno ?: -1)

#define REPEAT(call, text, code)                               \
	({                                                     \
		__typeof__(call) result_;                      \
		int tries_ = 0;                                \
		do {                                           \
			forget_last_error();                   \
			result_ = (call);                      \
		} while (was_refused(text, (code), ++tries_)); \
		result_;                                       \
	})

/* For the job's own preparations and checks, which must hold and are not to be failed. */
#define SPARE(condition)               \
	do {                           \
		inject_spared = true;  \
		CHECK(condition);      \
		inject_spared = false; \
	} while (0)

#define SWEEP(job)                         \
	TEST(job##_survives_every_failure) \
	{                                  \
		sweep(_metadata, job);     \
	}

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#define lost_memory() __lsan_do_recoverable_leak_check()
#else
#define lost_memory() 0
#endif

/* What an attempt exits with, unless a check fails. */
enum outcome {
	REFUSED = 100,
	ABSORBED, /* a call failed, and the job did not notice */
	UNTOUCHED, /* the job made too few calls */
};

/* SIZE bytes of the pattern. */
static char pattern[SIZE];

static bool refused;
static const char *stale_message;

static void demand(bool holds, const char *fault, const char *subject)
{
	if (holds)
		return;
	fprintf(stderr, "# %s: %s (failed: %s; last error: %s)\n", fault, subject,
		inject_victim() ?: "nothing", pinbuf_last_error());
	_exit(KSFT_FAIL);
}

/* A miss allocates nothing, and leaves a message that no swept call gives. */
static void forget_last_error(void)
{
	pinbuf_region_of(NULL, NULL);
	stale_message = pinbuf_last_error();
	errno = 0;
}

static bool was_refused(const char *call, int code, int tries)
{
	if (!code)
		return false;
	inject_disarm();
	demand(inject_victim(), "refused with nothing in its way", call);
	demand(tries == 1, "refused again", call);
	demand(code > 0, "no errno", call);
	demand(pinbuf_last_error() != stale_message && strchr(pinbuf_last_error(), ';'),
	       "no cause and remedy", call);
	refused = true;
	return true;
}

/* Checks that @buf has @size bytes of the pattern from @start on, and drops it. */
static void consume(struct pinbuf *buf, uint64_t start, size_t size)
{
	CHECK(pinbuf_size(buf) == size && is_intact(GET(pinbuf_data(buf)), size, start));
	pinbuf_unref(buf);
}

static int count_descriptors(void)
{
	DIR *directory = opendir("/proc/self/fd");
	int count = 0;

	CHECK(directory);
	while (readdir(directory))
		count++;
	closedir(directory);
	return count;
}

static int stop(const struct pinbuf_info *info, void *context)
{
	return 1;
}

/* The module's charges are a user's, not ours alone, and go with the mappings and descriptors. */
static const char *find_leak(int descriptors)
{
	pinbuf_trim();
	if (pinbuf_walk(stop, NULL) || stats_of(NULL).live_blocks)
		return "a block";
	if (held_bytes())
		return "a region";
	if (inject_mapped_bytes())
		return "a mapping";
	if (count_descriptors() != descriptors)
		return "a descriptor";
	return !test_uses_device() && kernel_bytes() ? "locked memory" : NULL;
}

static enum outcome attempt(void (*job)(void), int nth, bool lasting)
{
	int descriptors = count_descriptors();
	const char *leak;

	inject_arm(nth, lasting);
	job();
	inject_disarm();

	/* A worker may still be letting go of a job whose fence it has signalled. */
	for (int tries = 0; (leak = find_leak(descriptors)) && tries < 1000; tries++)
		usleep(5000);
	demand(!leak, "leaked", leak);
	CHECK(!lost_memory());
	return refused ? REFUSED : inject_victim() ? ABSORBED : UNTOUCHED;
}

/* Each attempt has a fresh process, so that what is set up on first use fails too. */
static int attempt_in_child(void (*job)(void), int nth, bool lasting)
{
	pid_t child = fork();

	if (!child)
		_exit(attempt(job, nth, lasting));
	return test_wait(child);
}

static void sweep(struct __test_metadata *_metadata, void (*job)(void))
{
	int nth = 0, refusals = 0, outcome;

	/* A guest is slow, and the host sweeps the fallback. */
	if (test_may_change_system())
		NEED_DEVICE_BACKEND();
	test_fill(pattern, SIZE, 0);
	do {
		outcome = attempt_in_child(job, ++nth, false);
		/* The library often tries again, which would hide its callers' ways out. */
		if (outcome == ABSORBED)
			outcome = attempt_in_child(job, nth, true);
		refusals += outcome == REFUSED;
	} while (outcome == REFUSED || outcome == ABSORBED);

	ASSERT_EQ(UNTOUCHED, outcome)
	TH_LOG("when call %d fails", nth);
	EXPECT_GT(refusals, 0);
	printf("# %d calls failed in turn, and %d led to a refusal\n", nth - 1, refusals);
}

#endif
