// SPDX-License-Identifier: GPL-2.0
/* The worker threads. */
#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>

#include <pinbuf/pinbuf.h>

#include "base/fence.h"
#include "base/workers.h"
#include "common/test.h"

#define TASKS 1000

/* Finds out about the thread that runs it. */
struct probe {
	struct pb_work work;
	struct pinbuf_fence *done;
	pthread_t thread;
	sigset_t blocked;
	cpu_set_t cpus;
};

static void run_probe(struct pb_work *work)
{
	struct probe *probe = container_of(work, struct probe, work);
	struct pinbuf_fence *done = probe->done;

	probe->thread = pthread_self();
	pthread_sigmask(SIG_BLOCK, NULL, &probe->blocked);
	sched_getaffinity(0, sizeof(probe->cpus), &probe->cpus);
	pb_fence_succeed(done);
	pinbuf_fence_unref(done);
}

static struct probe send_probe(void)
{
	struct pinbuf_fence *done = pb_fence_new();
	struct probe probe = { .work.run = run_probe, .done = pinbuf_fence_ref(done) };

	pb_work_submit(&probe.work);
	pinbuf_fence_wait(done, PINBUF_FOREVER);
	pinbuf_fence_unref(done);
	return probe;
}

/* By name, since sanitizers and emulators have threads of their own. */
static int count_workers(void)
{
	DIR *tasks = opendir("/proc/self/task");
	int count = 0;

	if (!tasks)
		return -1;
	for (struct dirent *task = readdir(tasks); task; task = readdir(tasks)) {
		char path[300], name[32] = "";
		FILE *file;

		snprintf(path, sizeof(path), "/proc/self/task/%s/comm", task->d_name);
		file = fopen(path, "r");
		if (!file)
			continue;
		count += fgets(name, sizeof(name), file) && !strcmp(name, "pinbuf-worker\n");
		fclose(file);
	}
	closedir(tasks);
	return count;
}

static void count_task(void *context, size_t index)
{
	atomic_fetch_add((atomic_int *)context + index, 1);
}

static bool each_task_runs_once(void)
{
	atomic_int runs[TASKS] = { 0 };

	pb_parallel(TASKS, count_task, runs);
	for (size_t i = 0; i < TASKS; i++)
		if (runs[i] != 1)
			return false;
	return true;
}

static void nested_task(void *context, size_t index)
{
	atomic_fetch_add((atomic_int *)context, each_task_runs_once());
}

static void meet_task(void *context, size_t index)
{
	pthread_barrier_wait(context);
}

TEST(each_task_runs_once_with_any_number_of_workers)
{
	for (int threads = PINBUF_THREADS_AUTO; threads < 5; threads++) {
		atomic_int good = 0;

		ASSERT_EQ(0, pinbuf_set_threads(threads));
		pb_parallel(20, nested_task, &good);
		EXPECT_EQ(20, atomic_load(&good));
	}
}

TEST(workers_start_on_first_need_and_end_when_surplus)
{
	pthread_barrier_t all_four;

	ASSERT_EQ(0, pinbuf_set_threads(3));
	EXPECT_EQ(4, pb_parallelism());
	EXPECT_EQ(0, count_workers());
	pthread_barrier_init(&all_four, NULL, 4);
	pb_parallel(4, meet_task, &all_four);
	EXPECT_EQ(3, count_workers());

	ASSERT_EQ(0, pinbuf_set_threads(0));
	while (count_workers() > 0)
		usleep(1000);
	EXPECT_TRUE(pthread_equal(pthread_self(), send_probe().thread));
	EXPECT_TRUE(each_task_runs_once());
	EXPECT_EQ(0, count_workers());
}

TEST(workers_block_signals_but_not_their_own_faults)
{
	struct probe probe;
	sigset_t ours;

	ASSERT_EQ(0, pinbuf_set_threads(1));
	probe = send_probe();
	EXPECT_FALSE(pthread_equal(pthread_self(), probe.thread));
	EXPECT_TRUE(sigismember(&probe.blocked, SIGINT));
	EXPECT_TRUE(sigismember(&probe.blocked, SIGRTMIN + 1));
	EXPECT_FALSE(sigismember(&probe.blocked, SIGSEGV));
	pthread_sigmask(SIG_BLOCK, NULL, &ours);
	EXPECT_FALSE(sigismember(&ours, SIGINT));
}

TEST(an_idle_worker_uses_no_cpu_time)
{
	struct timespec before, after;
	clockid_t clock;

	ASSERT_EQ(0, pinbuf_set_threads(1));
	ASSERT_EQ(0, pthread_getcpuclockid(send_probe().thread, &clock));
	/* A worker that spins would never leave this loop. */
	do {
		ASSERT_EQ(0, clock_gettime(clock, &before));
		usleep(50000);
		ASSERT_EQ(0, clock_gettime(clock, &after));
	} while (before.tv_sec != after.tv_sec || before.tv_nsec != after.tv_nsec);
}

TEST(workers_follow_a_change_of_affinity)
{
	struct probe probe;
	cpu_set_t one;

	ASSERT_EQ(0, pinbuf_set_threads(PINBUF_THREADS_AUTO));
	send_probe();
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	ASSERT_EQ(0, sched_setaffinity(0, sizeof(one), &one));
	probe = send_probe();
	EXPECT_TRUE(CPU_EQUAL(&one, &probe.cpus));
	EXPECT_EQ(1, pb_parallelism());
}

TEST(a_forked_child_gets_workers_of_its_own)
{
	pid_t child;

	/* qemu-user aborts when the child of a threaded process starts a thread. */
	NEED_NATIVE();
	ASSERT_EQ(0, pinbuf_set_threads(2));
	send_probe();
	child = fork();
	if (!child)
		_exit(pthread_equal(pthread_self(), send_probe().thread) || !each_task_runs_once());
	EXPECT_EQ(0, test_wait(child));
	EXPECT_TRUE(each_task_runs_once());
}

TEST(the_variable_sets_the_number)
{
	int count;

	setenv("PINBUF_THREADS", " 5\r\n", 1);
	ASSERT_EQ(0, pinbuf_get_threads(&count));
	EXPECT_EQ(5, count);
}

TEST(a_bad_number_is_refused_by_name)
{
	int count;

	setenv("PINBUF_THREADS", "many", 1);
	EXPECT_EQ(-EINVAL, pinbuf_get_threads(&count));
	EXPECT_TRUE(strstr(pinbuf_last_error(), "PINBUF_THREADS is \"many\""));
	EXPECT_EQ(-EINVAL, pinbuf_set_threads(PINBUF_MAX_THREADS + 1));
	EXPECT_TRUE(strstr(pinbuf_last_error(), "PINBUF_MAX_THREADS"));
	EXPECT_EQ(-EINVAL, pinbuf_set_threads(-2));
	EXPECT_EQ(0, pinbuf_set_threads(PINBUF_MAX_THREADS));
	EXPECT_EQ(0, pinbuf_get_threads(&count));
	EXPECT_EQ(PINBUF_MAX_THREADS, count);
}

TEST_HARNESS_MAIN
