// SPDX-License-Identifier: MIT
/* The worker threads: when they start and end, and what they run. */
#include <signal.h>

#include <pinbuf/threads.h>

#include "base/clock.h"
#include "base/cpus.h"
#include "base/error.h"
#include "base/fork.h"
#include "base/lock.h"
#include "base/workers.h"

/* Short, since workers take no signals, and keep a process alive whose own threads have ended. */
#define IDLE_NS (NS_PER_SECOND / 10)

/*
 * The workers that one thread wakes or starts. Each of those does the same before it begins, so a
 * caller's cost does not grow with the machine, and a job that ends early has woken few.
 */
#define FAN_OUT 2

/* One call of pb_parallel(), on its caller's stack. */
struct batch {
	void (*task)(void *context, size_t index);
	void *context;
	size_t count;
	int cpu; /* the caller's, at the start */
	struct pb_cpus cpus;
	struct pb_policy policy;

	/* Under the crew's lock. */
	struct pb_list link;
	unsigned int seats; /* workers that may still join */
	unsigned int helpers; /* workers inside */
	struct pb_cond helpers_left;

	/* All threads write this, so it shares its line with nothing that they read. */
	_Alignas(PB_CACHE_LINE) atomic_size_t next;
};

/* The lock guards the rest, and is never held over a call that could allocate. */
static struct {
	struct pb_lock lock;
	struct pb_cond wanted;
	struct pb_list works, batches;
	unsigned int demand; /* queued works and free seats */
	unsigned int threads, busy, limit;
} crew = {
	.works = PB_LIST_INIT(crew.works),
	.batches = PB_LIST_INIT(crew.batches),
};

struct size {
	unsigned int workers; /* that may exist */
	unsigned int parallelism;
};

static struct size read_size(struct pb_cpus *cpus)
{
	int count = pb_thread_setting();
	unsigned int threads = pb_min(pb_cpus_read(cpus), PINBUF_MAX_THREADS);

	if (count == PINBUF_THREADS_AUTO)
		return (struct size){ threads, threads };
	return (struct size){ (unsigned int)count, (unsigned int)count + 1 };
}

unsigned int pb_parallelism(void)
{
	struct pb_cpus cpus;

	return read_size(&cpus).parallelism;
}

int pinbuf_set_threads(int count)
{
	struct pb_cpus cpus;
	struct size size;

	if (count < PINBUF_THREADS_AUTO || count > PINBUF_MAX_THREADS)
		return pb_fail(
			EINVAL,
			"cannot have %d worker threads; pass 0 to PINBUF_MAX_THREADS (%d), or PINBUF_THREADS_AUTO",
			count, PINBUF_MAX_THREADS);
	pb_choose_threads(count);
	size = read_size(&cpus);
	pb_lock(&crew.lock);
	crew.limit = size.workers;
	pb_unlock(&crew.lock);
	pb_cond_wake_all(&crew.wanted);
	return 0;
}

int pinbuf_get_threads(int *count)
{
	struct pb_cpus cpus;

	if (!count)
		return pb_fail(EINVAL, "the result is NULL; pass the address of an int");
	*count = (int)read_size(&cpus).workers;
	return pb_check_threads();
}

static void *worker_main(void *unused);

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

static struct pb_work *take_work(void)
{
	struct pb_work *work = container_of(crew.works.next, struct pb_work, link);

	crew.demand--;
	pb_list_del(&work->link);
	return work;
}

/* After a worker failed to start. Others may have queued work too, counting on it. */
static void do_without_worker(void)
{
	pb_lock(&crew.lock);
	crew.threads--;
	while (!crew.threads && !pb_list_empty(&crew.works)) {
		struct pb_work *work = take_work();

		pb_unlock(&crew.lock);
		work->run(work);
		pb_lock(&crew.lock);
	}
	pb_unlock(&crew.lock);
}

/* Drops the lock, and then finds the next few workers for what is waiting. */
static void unlock_and_recruit(void)
{
	unsigned int wakes = pb_min(pb_min(crew.demand, crew.threads - crew.busy), FAN_OUT);
	unsigned int starts = 0;

	for (; starts < FAN_OUT && crew.threads < crew.limit; starts++, crew.threads++)
		if (crew.threads - crew.busy >= crew.demand)
			break;
	pb_unlock(&crew.lock);
	while (wakes--)
		pb_cond_wake_one(&crew.wanted);
	while (starts--)
		if (!start_worker())
			do_without_worker();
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

/* Needs the lock. */
static void withdraw_seats(struct batch *batch, unsigned int seats)
{
	crew.demand -= seats;
	batch->seats -= seats;
	if (!batch->seats)
		pb_list_del(&batch->link);
}

/* This and the next are called with the lock, and drop it meanwhile. */
static void help_first_batch(struct pb_cpus *adopted)
{
	struct batch *batch = container_of(crew.batches.next, struct batch, link);

	if (pb_load(&batch->next) >= batch->count) {
		withdraw_seats(batch, batch->seats);
		return;
	}
	withdraw_seats(batch, 1);
	batch->helpers++;
	unlock_and_recruit();

	pb_cpus_adopt(adopted, &batch->cpus);
	/*
	 * On a busy machine the kernel wakes a thread on its waker's CPU, and may leave the two to
	 * share it for longer than the whole batch takes.
	 */
	pb_cpus_leave(batch->cpu);
	pb_policy_adopt(&batch->policy);
	run_tasks(batch);

	pb_lock(&crew.lock);
	if (!--batch->helpers)
		pb_cond_wake_one(&batch->helpers_left);
}

static void run_first_work(struct pb_cpus *adopted)
{
	struct pb_work *work = take_work();
	struct pb_cpus cpus;

	unlock_and_recruit();
	pb_cpus_read(&cpus);
	pb_cpus_adopt(adopted, &cpus);
	pb_policy_adopt(&work->policy);
	work->run(work);
	pb_lock(&crew.lock);
}

/* Needs the lock. Nobody leaves while work is queued, since the limit may have dropped to none. */
static bool await_demand(void)
{
	int64_t deadline = pb_deadline_ns(IDLE_NS);

	while (!crew.demand && crew.threads <= crew.limit &&
	       pb_cond_wait(&crew.wanted, &crew.lock, deadline))
		continue;
	return crew.demand;
}

static void *worker_main(void *unused)
{
	struct pb_cpus adopted = { 0 };

	pthread_setname_np(pthread_self(), "pinbuf-worker");
	pb_lock(&crew.lock);
	while (await_demand()) {
		crew.busy++;
		if (pb_list_empty(&crew.works))
			help_first_batch(&adopted);
		else
			run_first_work(&adopted);
		crew.busy--;
	}
	crew.threads--;
	pb_unlock(&crew.lock);
	return NULL;
}

static void run_with_helpers(struct batch *batch, struct size size)
{
	int cancel_state;

	/* Workers use this stack until the end. */
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	batch->cpu = sched_getcpu();
	batch->seats = pb_min(size.parallelism, batch->count) - 1;
	pb_policy_read(&batch->policy);

	pb_lock(&crew.lock);
	crew.limit = size.workers;
	crew.demand += batch->seats;
	pb_list_add_tail(&batch->link, &crew.batches);
	unlock_and_recruit();

	run_tasks(batch);

	pb_lock(&crew.lock);
	withdraw_seats(batch, batch->seats);
	while (batch->helpers)
		pb_cond_wait(&batch->helpers_left, &crew.lock, PB_FOREVER);
	pb_unlock(&crew.lock);
	pthread_setcancelstate(cancel_state, NULL);
}

void pb_parallel(size_t count, void (*task)(void *context, size_t index), void *context)
{
	if (count > 1) {
		struct batch batch = { .task = task, .context = context, .count = count };
		struct size size = read_size(&batch.cpus);

		if (size.parallelism > 1)
			run_with_helpers(&batch, size);
		else
			run_tasks(&batch);
	} else if (count) {
		task(context, 0);
	}
}

static void queue_and_unlock(struct pb_work *work)
{
	crew.demand++;
	pb_list_add_tail(&work->link, &crew.works);
	unlock_and_recruit();
}

void pb_work_submit(struct pb_work *work)
{
	struct pb_cpus cpus;
	struct size size = read_size(&cpus);

	if (!size.workers) {
		work->run(work);
		return;
	}
	pb_policy_read(&work->policy);
	pb_lock(&crew.lock);
	crew.limit = size.workers;
	queue_and_unlock(work);
}

bool pb_work_yield(struct pb_work *work)
{
	bool others_wait;

	pb_lock(&crew.lock);
	others_wait = crew.threads && !pb_list_empty(&crew.works);
	if (others_wait)
		queue_and_unlock(work);
	else
		pb_unlock(&crew.lock);
	return others_wait;
}

static void reset_in_child(void)
{
	pb_list_init(&crew.works);
	pb_list_init(&crew.batches);
	crew.demand = 0;
	crew.threads = 0;
	crew.busy = 0;
}

PB_ON_FORK(PB_FORK_BASE, NULL, NULL, reset_in_child);
