// SPDX-License-Identifier: GPL-2.0
/* The worker threads. */
#include <fcntl.h>
#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>

#include <pinbuf/pinbuf.h>

#include "base/fence.h"
#include "base/lock.h"
#include "base/workers.h"
#include "common/library.h"

#define TASKS 1000

/* The linker sends the library's calls through these, which count them or describe a machine. */
static _Thread_local int started, woken;
static int pretended_cpus;
static const char *groups = "0::/\n";

__typeof__(pthread_create) __real_pthread_create;
__typeof__(pb_cond_wake_one) __real_pb_cond_wake_one;
__typeof__(sched_getaffinity) __real_sched_getaffinity;

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*start)(void *),
			  void *argument)
{
	started++;
	return __real_pthread_create(thread, attr, start, argument);
}

void __wrap_pb_cond_wake_one(struct pb_cond *cond)
{
	woken++;
	__real_pb_cond_wake_one(cond);
}

int __wrap_sched_getaffinity(pid_t pid, size_t size, cpu_set_t *cpus)
{
	if (!pretended_cpus)
		return __real_sched_getaffinity(pid, size, cpus);
	CPU_ZERO_S(size, cpus);
	for (int cpu = 0; cpu < pretended_cpus; cpu++)
		CPU_SET_S(cpu, size, cpus);
	return 0;
}

static const char *pretended_text(const char *path)
{
	const char *const files[][2] = {
		{ "/proc/thread-self/cgroup", groups },
		{ "/sys/fs/cgroup/pod/job/cpu.max", "max 100000\n" },
		{ "/sys/fs/cgroup/pod/cpu.max", "250000 100000\n" },
		{ "/sys/fs/cgroup/cpu/pod/job/cpu.cfs_quota_us", "-1\n" },
		{ "/sys/fs/cgroup/cpu/pod/job/cpu.cfs_period_us", "100000\n" },
		{ "/sys/fs/cgroup/cpu/pod/cpu.cfs_quota_us", "250000\n" },
		{ "/sys/fs/cgroup/cpu/pod/cpu.cfs_period_us", "50000\n" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		if (!strcmp(path, files[i][0]))
			return files[i][1];
	return strncmp(path, "/sys/fs/cgroup/", 15) ? NULL : "";
}

/* The machine may be a container, whose quota would count too. */
int __wrap_open(const char *path, int flags, mode_t mode)
{
	const char *text = pretended_text(path);
	int ends[2];

	if (!text)
		return openat(AT_FDCWD, path, flags, mode);
	CHECK(!pipe(ends) && write(ends[1], text, strlen(text)) >= 0 && !close(ends[1]));
	return ends[0];
}

/* glibc's name for it. */
__typeof__(__wrap_open) __wrap_open64 __attribute__((alias("__wrap_open")));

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

/* Returns only if @threads take part at once. */
static void meet(unsigned int threads)
{
	pthread_barrier_t all;

	pthread_barrier_init(&all, NULL, threads);
	pb_parallel(threads, meet_task, &all);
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
	ASSERT_EQ(0, pinbuf_set_threads(3));
	EXPECT_EQ(4, pb_parallelism());
	EXPECT_EQ(0, count_workers());
	meet(4);
	EXPECT_LE(count_workers(), 3);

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

TEST(idle_workers_end_and_come_back_on_need)
{
	ASSERT_EQ(0, pinbuf_set_threads(3));
	for (int round = 0; round < 2; round++) {
		meet(4);
		while (count_workers() > 0)
			usleep(10000);
	}
}

TEST(a_process_ends_when_its_own_threads_have)
{
	pid_t child;

	/* ThreadSanitizer has a thread of its own, which never ends. */
	NEED_NO_SANITIZER();
	/* After a fork, musl before 1.2.5 hangs every other thread once the first has ended. */
	NEED(confstr(_CS_GNU_LIBC_VERSION, NULL, 0), "needs glibc");
	ASSERT_EQ(0, pinbuf_set_threads(1));
	child = fork();
	if (!child) {
		meet(2);
		CHECK(pinbuf_malloc(MiB(32)));
		pthread_exit(NULL);
	}
	EXPECT_EQ(0, test_wait(child));
}

TEST(by_default_a_job_takes_all_of_64_cpus)
{
	pretended_cpus = 64;
	EXPECT_EQ(64, pb_parallelism());
}

TEST(the_quota_of_a_cgroup_further_up_bounds_the_default)
{
	groups = "0::/pod/job\n";
	pretended_cpus = 64;
	EXPECT_EQ(3, pb_parallelism());
}

TEST(so_does_a_quota_in_version_1)
{
	groups = "3:cpuset:/\n2:cpuacct,cpu:/pod/job\n1:name=systemd:/a:cpu:/\n0::/\n";
	pretended_cpus = 64;
	EXPECT_EQ(5, pb_parallelism());
}

TEST(a_caller_recruits_two_of_63_workers_and_they_the_rest)
{
	ASSERT_EQ(0, pinbuf_set_threads(63));
	meet(64);
	EXPECT_EQ(2, started);
	EXPECT_EQ(0, woken);

	started = 0;
	meet(64);
	EXPECT_LE(woken, 2);
	EXPECT_LE(started, 2);
}

TEST(named_cpus_override_the_affinity_of_the_first_thread)
{
	cpu_set_t all, first, last;
	struct probe probe;
	char list[16];

	CPU_ZERO(&first);
	ASSERT_EQ(0, sched_getaffinity(0, sizeof(all), &all));
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (!CPU_ISSET(cpu, &all))
			continue;
		if (!CPU_COUNT(&first))
			CPU_SET(cpu, &first);
		CPU_ZERO(&last);
		CPU_SET(cpu, &last);
		snprintf(list, sizeof(list), "%d\n", cpu);
	}
	setenv("PINBUF_THREAD_CPUS", list, 1);
	ASSERT_EQ(0, sched_setaffinity(0, sizeof(first), &first));
	probe = send_probe();
	EXPECT_TRUE(CPU_EQUAL(&last, &probe.cpus));
	EXPECT_EQ(CPU_EQUAL(&first, &last) ? 1 : 2, pb_parallelism());

	ASSERT_EQ(0, pinbuf_set_thread_cpus(NULL));
	probe = send_probe();
	EXPECT_TRUE(CPU_EQUAL(&first, &probe.cpus));
}

TEST(a_bad_list_of_cpus_is_refused_by_name)
{
	static const char *const bad[] = { "",	    " ",    "1,",  ",1",
					   "1-",    "-1",   "3-1", "1 2",
					   "1-2-3", "8192", "0x1", "99999999999999999999" };
	int count;

	setenv("PINBUF_THREAD_CPUS", "all", 1);
	EXPECT_EQ(-EINVAL, pinbuf_get_threads(&count));
	EXPECT_TRUE(error_says("PINBUF_THREAD_CPUS is \"all\""));
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		EXPECT_EQ(-EINVAL, pinbuf_set_thread_cpus(bad[i]));

	/* Six, and the caller, which is on none of them. */
	ASSERT_EQ(0, pinbuf_set_thread_cpus("8000-8003,8191,8002-8004"));
	ASSERT_EQ(0, pinbuf_get_threads(&count));
	EXPECT_EQ(7, count);
	meet(7);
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
