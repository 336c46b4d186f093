// SPDX-License-Identifier: MIT
/* The worker threads: when they start and end, and what they run. */
#include <sched.h>
#include <signal.h>
#include <string.h>

#include <pinbuf/threads.h>

#include "base/error.h"
#include "base/fork.h"
#include "base/settings.h"
#include "base/workers.h"

/* Beyond this, memory bandwidth is the limit on most machines. */
#define AUTO_THREADS 8

/* Room for as many CPUs as Linux can be built for. */
struct affinity {
	cpu_set_t sets[8192 / CPU_SETSIZE];
};

/* One call of pb_parallel(), on its caller's stack. */
struct batch {
	struct pb_list link;
	void (*task)(void *context, size_t index);
	void *context;
	size_t count;
	atomic_size_t next;
	int cpu; /* the caller's, at the start */
	unsigned int seats; /* workers that may still join */
	unsigned int helpers; /* workers inside */
};

/* The mutex guards the rest, and is never held over a call that could allocate. */
static struct {
	pthread_mutex_t mutex;
	pthread_cond_t wanted, helper_left;
	struct pb_list works, batches;
	unsigned int demand; /* queued works and free seats */
	unsigned int threads, busy, limit;
	struct affinity affinity;
	unsigned int affinity_version;
} pool = {
	.mutex = PTHREAD_MUTEX_INITIALIZER,
	.wanted = PTHREAD_COND_INITIALIZER,
	.helper_left = PTHREAD_COND_INITIALIZER,
	.works = PB_LIST_INIT(pool.works),
	.batches = PB_LIST_INIT(pool.batches),
};

/* Not the caller's affinity: a thread that is bound to one core would pass that on to all. */
static unsigned int read_affinity(struct affinity *affinity)
{
	memset(affinity, 0, sizeof(*affinity));
	if (sched_getaffinity(getpid(), sizeof(*affinity), affinity->sets))
		return 1;
	return (unsigned int)CPU_COUNT_S(sizeof(*affinity), affinity->sets);
}

/* Brings the pool up to date with the setting and the affinity. Returns the parallelism. */
static unsigned int lock_and_refresh(void)
{
	struct affinity affinity;
	unsigned int cpus = pb_min(read_affinity(&affinity), AUTO_THREADS);
	int count;

	pb_read_environment();
	pthread_mutex_lock(&pool.mutex);
	if (memcmp(&affinity, &pool.affinity, sizeof(affinity)) != 0) {
		pool.affinity = affinity;
		pool.affinity_version++;
	}
	count = pb_thread_setting();
	if (count == PINBUF_THREADS_AUTO) {
		pool.limit = cpus;
		return cpus;
	}
	pool.limit = (unsigned int)count;
	return pool.limit + 1;
}

unsigned int pb_parallelism(void)
{
	unsigned int parallelism = lock_and_refresh();

	pthread_mutex_unlock(&pool.mutex);
	return parallelism;
}

int pinbuf_set_threads(int count)
{
	if (count < PINBUF_THREADS_AUTO || count > PINBUF_MAX_THREADS)
		return pb_fail(
			EINVAL,
			"cannot have %d worker threads; pass 0 to PINBUF_MAX_THREADS (%d), or PINBUF_THREADS_AUTO",
			count, PINBUF_MAX_THREADS);
	pb_choose_threads(count);
	lock_and_refresh();
	pthread_cond_broadcast(&pool.wanted);
	pthread_mutex_unlock(&pool.mutex);
	return 0;
}

int pinbuf_get_threads(int *count)
{
	if (!count)
		return pb_fail(EINVAL, "the result is NULL; pass the address of an int");
	lock_and_refresh();
	*count = (int)pool.limit;
	pthread_mutex_unlock(&pool.mutex);
	return pb_check_threads();
}

static void run_tasks(struct batch *batch)
{
	for (;;) {
		size_t index = atomic_fetch_add_explicit(&batch->next, 1, memory_order_relaxed);

		if (index >= batch->count)
			return;
		batch->task(batch->context, index);
	}
}

/*
 * On a busy machine the kernel wakes a thread on its waker's CPU, and may leave the two to share
 * it for longer than the whole batch takes.
 */
static void leave_cpu(int cpu)
{
	struct affinity allowed, others;

	if (cpu < 0 || cpu != sched_getcpu() || sched_getaffinity(0, sizeof(allowed), allowed.sets))
		return;
	others = allowed;
	CPU_CLR_S(cpu, sizeof(others), others.sets);
	if (!sched_setaffinity(0, sizeof(others), others.sets))
		sched_setaffinity(0, sizeof(allowed), allowed.sets);
}

/* This and the next two are called with the mutex, and drop it meanwhile. */
static void help_first_batch(void)
{
	struct batch *batch = container_of(pool.batches.next, struct batch, link);

	pool.demand--;
	if (!--batch->seats)
		pb_list_del(&batch->link);
	batch->helpers++;
	pthread_mutex_unlock(&pool.mutex);
	leave_cpu(batch->cpu);
	run_tasks(batch);
	pthread_mutex_lock(&pool.mutex);
	if (!--batch->helpers)
		pthread_cond_broadcast(&pool.helper_left);
}

static void run_first_work(void)
{
	struct pb_work *work = container_of(pool.works.next, struct pb_work, link);

	pool.demand--;
	pb_list_del(&work->link);
	pthread_mutex_unlock(&pool.mutex);
	work->run(work);
	pthread_mutex_lock(&pool.mutex);
}

static void follow_affinity(void)
{
	struct affinity affinity = pool.affinity;

	pthread_mutex_unlock(&pool.mutex);
	/* If a cpuset refuses it, the kernel has already confined this thread. */
	sched_setaffinity(0, sizeof(affinity), affinity.sets);
	pthread_mutex_lock(&pool.mutex);
}

static void *worker_main(void *unused)
{
	unsigned int affinity_version = 0;

	pthread_setname_np(pthread_self(), "pinbuf-worker");
	pthread_mutex_lock(&pool.mutex);
	/* Nobody leaves while work is queued, since the limit may have dropped to none. */
	while (pool.threads <= pool.limit || !pb_list_empty(&pool.works)) {
		if (affinity_version != pool.affinity_version) {
			affinity_version = pool.affinity_version;
			follow_affinity();
		} else if (!pool.demand) {
			pthread_cond_wait(&pool.wanted, &pool.mutex);
		} else {
			pool.busy++;
			if (pb_list_empty(&pool.works))
				help_first_batch();
			else
				run_first_work();
			pool.busy--;
		}
	}
	pool.threads--;
	pthread_mutex_unlock(&pool.mutex);
	return NULL;
}

static bool start_worker(void)
{
	/* Blocking these would not stop them, but would bypass the program's crash handler. */
	static const int faults[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS };
	sigset_t blocked, saved;
	pthread_t thread;
	int err;

	sigfillset(&blocked);
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
		sigdelset(&blocked, faults[i]);
	pthread_sigmask(SIG_SETMASK, &blocked, &saved);
	err = pthread_create(&thread, NULL, worker_main, NULL);
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	if (!err)
		pthread_detach(thread);
	return !err;
}

/* Finds workers for @more works or seats. Called with the mutex, which it may drop meanwhile. */
static void summon(unsigned int more)
{
	pool.demand += more;
	while (more--)
		pthread_cond_signal(&pool.wanted);
	while (pool.threads < pool.limit && pool.threads - pool.busy < pool.demand) {
		bool started;

		pool.threads++;
		pthread_mutex_unlock(&pool.mutex);
		started = start_worker();
		pthread_mutex_lock(&pool.mutex);
		if (!started) {
			pool.threads--;
			break;
		}
	}
	/* Others may have queued work too, counting on a thread that failed to start. */
	while (!pool.threads && !pb_list_empty(&pool.works))
		run_first_work();
}

void pb_parallel(size_t count, void (*task)(void *context, size_t index), void *context)
{
	struct batch batch = { .task = task, .context = context, .count = count };
	int cancel_state;

	if (count < 2) {
		run_tasks(&batch);
		return;
	}
	/* Workers use this stack until the end. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pb_list_init(&batch.link);
	batch.cpu = sched_getcpu();
	batch.seats = pb_min(lock_and_refresh(), count) - 1;
	if (batch.seats) {
		pb_list_add_tail(&batch.link, &pool.batches);
		summon(batch.seats);
	}
	pthread_mutex_unlock(&pool.mutex);

	run_tasks(&batch);

	pthread_mutex_lock(&pool.mutex);
	pool.demand -= batch.seats;
	pb_list_del(&batch.link);
	while (batch.helpers)
		pthread_cond_wait(&pool.helper_left, &pool.mutex);
	pthread_mutex_unlock(&pool.mutex);
	pthread_setcancelstate(cancel_state, NULL);
}

void pb_work_submit(struct pb_work *work)
{
	lock_and_refresh();
	if (!pool.limit) {
		pthread_mutex_unlock(&pool.mutex);
		work->run(work);
		return;
	}
	pb_list_add_tail(&work->link, &pool.works);
	summon(1);
	pthread_mutex_unlock(&pool.mutex);
}

bool pb_work_yield(struct pb_work *work)
{
	bool others_wait;

	pthread_mutex_lock(&pool.mutex);
	others_wait = pool.threads && !pb_list_empty(&pool.works);
	if (others_wait) {
		pb_list_add_tail(&work->link, &pool.works);
		summon(1);
	}
	pthread_mutex_unlock(&pool.mutex);
	return others_wait;
}

static void lock_for_fork(void)
{
	pthread_mutex_lock(&pool.mutex);
}

static void unlock_in_parent(void)
{
	pthread_mutex_unlock(&pool.mutex);
}

static void reset_in_child(void)
{
	pthread_cond_init(&pool.wanted, NULL);
	pthread_cond_init(&pool.helper_left, NULL);
	pb_list_init(&pool.works);
	pb_list_init(&pool.batches);
	pool.demand = 0;
	pool.threads = 0;
	pool.busy = 0;
	pthread_mutex_unlock(&pool.mutex);
}

PB_ON_FORK(PB_FORK_BASE, lock_for_fork, unlock_in_parent, reset_in_child);
