/* SPDX-License-Identifier: GPL-2.0 */
/* Ways to run short of memory, for both versions of cgroups. */
#ifndef SELFTESTS_REGION_SHORTAGE_H
#define SELFTESTS_REGION_SHORTAGE_H

#include "system.h"

#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT 600

static inline int swap_to_disk_of(size_t size)
{
	return swap_to(getenv("PINBUF_TEST_DISK"), size);
}

static inline int swap_to_disk(void)
{
	return swap_to_disk_of(MiB(256));
}

/* The limit is never that of the process's own cgroup, but of the one above. */
static inline void enter(const char *outer, const char *file, size_t limit)
{
	char path[128];

	CHECK(!mkdir(outer, 0755));
	snprintf(path, sizeof(path), "%s/%s", outer, file);
	CHECK(!write_number(path, limit));
	snprintf(path, sizeof(path), "%s/inner", outer);
	CHECK(!mkdir(path, 0755));
	snprintf(path, sizeof(path), "%s/inner/cgroup.procs", outer);
	CHECK(!write_number(path, 0));
}

static inline long long oom_kills(void)
{
	return number_after(read_text("/proc/vmstat"), "\noom_kill ");
}

static inline bool was_refused_by_cgroup(const void *result)
{
	return !result && errno == ENOMEM && error_says("the cgroup's limit");
}

/* Starts a process that holds @size bytes of anonymous memory, and never looks at them again. */
static inline void start_idler(size_t size)
{
	int ready[2];
	char byte;

	CHECK(!pipe(ready));
	if (!fork()) {
		CHECK(!prctl(PR_SET_PDEATHSIG, SIGKILL));
		CHECK(mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) != MAP_FAILED);
		_exit(write(ready[1], "", 1) && pause());
	}
	close(ready[1]);
	CHECK(read(ready[0], &byte, 1) == 1);
}

static struct {
	atomic_int answered, granted;
} * racers;

/* Runs @body in @count processes that start together, and returns how many ended with 0. */
static inline int race(int count, void (*body)(int number, enum pinbuf_memory memory),
		       enum pinbuf_memory memory)
{
	int gate[2], survivors = 0;
	pid_t pids[8];
	char byte;

	racers = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	CHECK(count <= (int)ARRAY_SIZE(pids) && racers != MAP_FAILED && !pipe(gate));
	for (int i = 0; i < count; i++) {
		pids[i] = fork();
		if (pids[i])
			continue;
		close(gate[1]);
		CHECK(!read(gate[0], &byte, 1));
		body(i, memory);
		_exit(0);
	}
	close(gate[1]);
	for (int i = 0; i < count; i++)
		survivors += !test_wait(pids[i]);
	close(gate[0]);
	return survivors;
}

/* In a cgroup of 200 MiB. */
static inline void ask_twice_for_120_mib(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(memories); i++) {
		struct pinbuf *first = new_region(MiB(120), memories[i]);

		CHECK(first && was_refused_by_cgroup(new_region(MiB(120), memories[i])));
		CHECK(error_says("209715200 bytes"));
		pinbuf_unref(first);
	}
}

static inline void ask_for_130_mib_in_vain(int number, enum pinbuf_memory memory)
{
	CHECK(was_refused_by_cgroup(new_region(MiB(130), memory)));
	CHECK(error_says("PINBUF_ROOM_CHECK=off"));
}

static size_t asked;
static const char *expected_limit;

static inline void ask_and_hold(int number, enum pinbuf_memory memory)
{
	struct pinbuf *buf = new_region(asked, memory);

	CHECK(buf || (errno == ENOMEM && error_says(expected_limit)));
	racers->granted += !!buf;
	racers->answered++;
	(void)EVENTUALLY(racers->answered == 4);
}

static inline void ask_four_times_at_once(size_t size, const char *limit)
{
	asked = size;
	expected_limit = limit;
	for (size_t i = 0; i < ARRAY_SIZE(memories); i++) {
		/* io_uring lets go of the last winner's region a moment later. */
		CHECK(EVENTUALLY(room_left().bytes > size));
		CHECK(race(4, ask_and_hold, memories[i]) == 4);
		printf("# %d of 4 were granted\n", racers->granted);
		CHECK(racers->granted);
	}
}

#endif
