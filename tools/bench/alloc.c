// SPDX-License-Identifier: MIT
/* The time to allocate and free, beside other allocators, each in a process of its own. */
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <libxsmm.h>
#include <pinbuf/pinbuf.h>

#include "harness/churn.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
/* Drawn ahead, so that the loops time the allocator alone; too many for a branch predictor. */
#define DRAWS (1 << 17)
#define WARM_SECONDS 0.15
#define SAMPLE_SECONDS 0.02
#define BATCH 256
#define SCRATCH_BLOCKS 8
#define ROUND_STEPS 100000
#define TAIL_PAIRS 50000
#define HAND_OVERS 200
#define MAX_THREADS 2
#define APPEND_STEP (64 << 10)
#define APPEND_BYTES (256 << 20)

struct allocator {
	const char *name;
	const char *library, *symbol; /* to preload, and to prove that it was */
	void *(*alloc)(size_t alignment, size_t size);
	void *(*scratch)(size_t alignment, size_t size);
	void (*release)(void *ptr);
};

static void free_pinbuf(void *ptr)
{
	if (pinbuf_free(ptr))
		bench_fail("%s", pinbuf_last_error());
}

static void *system_alloc(size_t alignment, size_t size)
{
	void *ptr;

	return posix_memalign(&ptr, alignment, size) ? NULL : ptr;
}

static void *xsmm_scratch(size_t alignment, size_t size)
{
	return libxsmm_aligned_scratch(size, alignment);
}

static void xsmm_free(void *ptr)
{
	libxsmm_free(ptr);
}

static char mimalloc_3[PATH_MAX];

static struct allocator allocators[] = {
	{ "pinbuf", NULL, NULL, pinbuf_aligned_alloc, pinbuf_scratch_alloc, free_pinbuf },
	{ "glibc", NULL, NULL, system_alloc, system_alloc, free },
	{ "jemalloc", "libjemalloc.so.2", "mallctl", system_alloc, system_alloc, free },
	{ "mimalloc 2", "libmimalloc.so.2", "mi_version", system_alloc, system_alloc, free },
	{ "mimalloc 3", mimalloc_3, "mi_version", system_alloc, system_alloc, free },
	{ "tcmalloc", "libtcmalloc_minimal.so.4", "tc_version", system_alloc, system_alloc, free },
	{ "libxsmm", NULL, NULL, NULL, xsmm_scratch, xsmm_free },
};

struct worker {
	_Alignas(128) const struct work *work;
	const struct allocator *allocator;
	pthread_barrier_t *barrier;
	size_t at;
	double result;
	char **blocks;
	atomic_size_t *arrivals;
	struct worker *partner;
	struct {
		uint32_t size, victim;
	} draws[DRAWS];
};

struct work {
	const char *name, *title;
	const struct churn *churn;
	double (*measure)(struct worker *worker, double seconds);
	double speedup;
	unsigned int least_threads, most_threads;
};

static inline char *use(char *block)
{
	if (!block || (uintptr_t)block % CHURN_ALIGNMENT)
		bench_fail("got the block %p: %s", (void *)block, pinbuf_last_error());
	*(volatile char *)block = 1;
	return block;
}

static inline void replace_one(struct worker *worker, size_t at)
{
	char **block = &worker->blocks[worker->draws[at % DRAWS].victim];

	worker->allocator->release(*block);
	*block = use(worker->allocator->alloc(CHURN_ALIGNMENT, worker->draws[at % DRAWS].size));
}

static void replace(struct worker *worker)
{
	for (size_t at = worker->at, end = at + BATCH; at < end; at++)
		replace_one(worker, at);
}

static void scratch_rounds(struct worker *worker)
{
	const struct allocator *allocator = worker->allocator;

	for (size_t at = worker->at, end = at + BATCH; at < end; at += SCRATCH_BLOCKS) {
		char *blocks[SCRATCH_BLOCKS];

		for (size_t i = 0; i < SCRATCH_BLOCKS; i++)
			blocks[i] = use(allocator->scratch(CHURN_ALIGNMENT,
							   worker->draws[(at + i) % DRAWS].size));
		for (size_t i = 0; i < SCRATCH_BLOCKS; i++)
			allocator->release(blocks[i]);
	}
}

static double time_batches(struct worker *worker, double seconds,
			   void (*batch)(struct worker *worker))
{
	double start = bench_now(), elapsed;
	size_t first = worker->at;

	do {
		batch(worker);
		worker->at += BATCH;
		elapsed = bench_now() - start;
	} while (elapsed < seconds);
	return elapsed * 1e9 / (double)(worker->at - first);
}

static double mean_replace(struct worker *worker, double seconds)
{
	return time_batches(worker, seconds, replace);
}

/* Each round starts with no blocks, and ends with none. */
static double mean_round(struct worker *worker, double seconds)
{
	double start = bench_now();

	for (size_t end = worker->at + ROUND_STEPS; worker->at < end; worker->at++)
		replace_one(worker, worker->at);
	for (size_t i = 0; i < worker->work->churn->live; i++) {
		worker->allocator->release(worker->blocks[i]);
		worker->blocks[i] = NULL;
	}
	return (bench_now() - start) * 1e9 / ROUND_STEPS;
}

static double mean_scratch(struct worker *worker, double seconds)
{
	return time_batches(worker, seconds, scratch_rounds);
}

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

/* Includes one reading of the clock. */
static double tail_replace(struct worker *worker, double seconds)
{
	static double times[TAIL_PAIRS];
	double before;

	mean_replace(worker, seconds);
	before = bench_now();
	for (size_t i = 0; i < TAIL_PAIRS; i++) {
		replace_one(worker, worker->at++);
		times[i] = bench_now() - before;
		before += times[i];
	}
	qsort(times, TAIL_PAIRS, sizeof(times[0]), compare);
	return times[TAIL_PAIRS - TAIL_PAIRS / 1000] * 1e9;
}

/* Two threads take turns on each other's blocks, so every free is of the other's block. */
static double mean_remote(struct worker *worker, double seconds)
{
	size_t live = worker->work->churn->live;
	double start = bench_now();

	for (int turn = 0; turn < HAND_OVERS; turn++) {
		char **blocks = turn % 2 ? worker->blocks : worker->partner->blocks;
		size_t everyone = (atomic_fetch_add(worker->arrivals, 1) / 2 + 1) * 2;

		while (atomic_load(worker->arrivals) < everyone)
			sched_yield();
		for (size_t i = 0; i < live; i++) {
			worker->allocator->release(blocks[i]);
			blocks[i] = use(worker->allocator->alloc(
				CHURN_ALIGNMENT, worker->draws[worker->at++ % DRAWS].size));
		}
	}
	return (bench_now() - start) * 1e9 / (double)(HAND_OVERS * live);
}

static const struct churn scratch_sizes = { 4 << 10, 4 << 20, 0 };

static const struct work works[] = {
	{ "small", "64 B to 4 KiB", &churn_small, mean_replace, 0.8, 1, 2 },
	{ "medium", "4 KiB to 1 MiB", &churn_medium, mean_replace, 2, 1, 2 },
	{ "large", "1 to 32 MiB", &churn_large, mean_replace, 4, 1, 2 },
	{ "rounds", "1 to 32 MiB, in rounds that free all", &churn_large, mean_round, 2.5, 1, 2 },
	{ "scratch", "8 scratch blocks of 4 KiB to 4 MiB", &scratch_sizes, mean_scratch, 5, 1, 2 },
	{ "remote", "64 B to 4 KiB, freed by the other thread", &churn_small, mean_remote, 0.8, 2,
	  2 },
	{ "tail-small", "p99.9 of 64 B to 4 KiB", &churn_small, tail_replace, 0, 1, 1 },
	{ "tail-medium", "p99.9 of 4 KiB to 1 MiB", &churn_medium, tail_replace, 0, 1, 1 },
	{ "tail-large", "p99.9 of 1 to 32 MiB", &churn_large, tail_replace, 0, 1, 1 },
};

static void *run_worker(void *context)
{
	struct worker *worker = context;
	const struct churn *churn = worker->work->churn;

	for (size_t i = 0; i < churn->live; i++)
		worker->blocks[i] =
			use(worker->allocator->alloc(CHURN_ALIGNMENT, worker->draws[i].size));
	/* One pass over all draws, so that no allocator is timed while it grows; or else one round. */
	do
		worker->work->measure(worker, WARM_SECONDS);
	while (worker->at < DRAWS && worker->work->measure != mean_round);

	for (;;) {
		pthread_barrier_wait(worker->barrier);
		worker->result = worker->work->measure(worker, SAMPLE_SECONDS);
		pthread_barrier_wait(worker->barrier);
	}
	return NULL;
}

/* The child: answers each byte on its standard input with a sample. */
static int serve(const struct work *work, struct allocator *allocator, unsigned int threads)
{
	static struct worker workers[MAX_THREADS];
	static pthread_barrier_t barrier;
	static atomic_size_t arrivals;
	char request;

	if (allocator->symbol && !dlsym(RTLD_DEFAULT, allocator->symbol))
		bench_fail("%s is missing; run tools/dev/install-packages --bench",
			   allocator->name);
	/* That build of it does not replace malloc(). */
	if (allocator->library == mimalloc_3) {
		allocator->alloc = allocator->scratch = dlsym(RTLD_DEFAULT, "mi_aligned_alloc");
		allocator->release = dlsym(RTLD_DEFAULT, "mi_free");
	}
	if (allocator->release == xsmm_free)
		libxsmm_init();
	pthread_barrier_init(&barrier, NULL, threads + 1);
	for (unsigned int i = 0; i < threads; i++) {
		struct worker *worker = &workers[i];
		uint64_t random = i;

		worker->work = work;
		worker->allocator = allocator;
		worker->barrier = &barrier;
		worker->arrivals = &arrivals;
		worker->partner = &workers[!i];
		worker->blocks = calloc(work->churn->live + 1, sizeof(char *));
		for (size_t draw = 0; draw < DRAWS; draw++) {
			worker->draws[draw].size = (uint32_t)churn_size(work->churn, &random);
			if (work->churn->live)
				worker->draws[draw].victim =
					bench_random(&random) % work->churn->live;
		}
	}
	for (unsigned int i = 0; i < threads; i++) {
		pthread_t thread;

		if (!workers[i].blocks || pthread_create(&thread, NULL, run_worker, &workers[i]))
			bench_fail("cannot start a thread");
	}

	while (read(STDIN_FILENO, &request, 1) == 1) {
		double mean = 0;

		pthread_barrier_wait(&barrier);
		pthread_barrier_wait(&barrier);
		for (unsigned int i = 0; i < threads; i++)
			mean += workers[i].result / threads;
		if (write(STDIN_FILENO, &mean, sizeof(mean)) != sizeof(mean))
			break;
	}
	_exit(0);
}

struct child {
	char arguments[32];
	const struct allocator *allocator;
	pid_t pid;
	int socket;
};

static void start_child(struct child *child)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		bench_fail("cannot make a socket");
	child->pid = fork();
	if (!child->pid) {
		dup2(ends[1], STDIN_FILENO);
		if (child->allocator->library)
			setenv("LD_PRELOAD", child->allocator->library, 1);
		execl("/proc/self/exe", "alloc", "--serve", child->arguments, NULL);
		_exit(1);
	}
	close(ends[1]);
	child->socket = ends[0];
}

static double sample(void *context)
{
	struct child *child = context;
	double result;

	if (!child->pid)
		start_child(child);
	if (send(child->socket, "", 1, MSG_NOSIGNAL) != 1 ||
	    read(child->socket, &result, sizeof(result)) != sizeof(result))
		bench_fail("%s gave no sample", child->allocator->name);
	return result;
}

static void run_row(const struct work *work, unsigned int threads)
{
	struct child children[COUNT(allocators)] = { 0 };
	char name[64], title[128];
	struct bench_row row = { .name = name,
				 .title = title,
				 .unit = "ns",
				 .rounds = work->measure == mean_round ? 5 : 31,
				 .speedup = work->speedup };

	snprintf(name, sizeof(name), "alloc/%s-%u", work->name, threads);
	snprintf(title, sizeof(title), "Allocate and free: %s, %u thread%s", work->title, threads,
		 threads > 1 ? "s" : "");
	for (size_t i = 0; i < COUNT(allocators); i++) {
		if (!allocators[i].alloc && work->measure != mean_scratch)
			break;
		children[i].allocator = &allocators[i];
		snprintf(children[i].arguments, sizeof(children[i].arguments), "%d%zu%u",
			 (int)(work - works), i, threads);
		row.entries[i] =
			(struct bench_entry){ allocators[i].name, sample, &children[i], false };
	}
	bench_run(&row);

	for (size_t i = 0; i < COUNT(allocators); i++) {
		if (children[i].pid > 0) {
			close(children[i].socket);
			waitpid(children[i].pid, NULL, 0);
		}
	}
}

struct appender {
	void *(*resize)(void *ptr, size_t size);
	void (*release)(void *ptr);
};

/* Writes each piece as it is added. Both sides start with no memory, and end with none. */
static double append(void *context)
{
	const struct appender *appender = context;
	double start = bench_now(), elapsed;
	char *block = NULL;

	for (size_t size = 0; size < APPEND_BYTES; size += APPEND_STEP) {
		block = appender->resize(block, size + APPEND_STEP);
		if (!block)
			bench_fail("cannot grow past %zu bytes: %s", size, pinbuf_last_error());
		memset(block + size, (char)(size / APPEND_STEP), APPEND_STEP);
	}
	elapsed = bench_now() - start;
	for (size_t at = 0; at < APPEND_BYTES; at += APPEND_STEP)
		if (block[at] != (char)(at / APPEND_STEP))
			bench_fail("the byte at %zu has changed", at);
	appender->release(block);
	pinbuf_trim();
	return elapsed * 1e3;
}

static void find_mimalloc_3(void)
{
	FILE *conda = popen("tools/dev/conda mimalloc", "r");
	char prefix[PATH_MAX / 2];

	if (!conda || !fgets(prefix, sizeof(prefix), conda) || pclose(conda))
		bench_fail("mimalloc 3 is missing; run this from the project's top folder");
	snprintf(mimalloc_3, sizeof(mimalloc_3), "%.*s/lib/libmimalloc.so.3",
		 (int)strcspn(prefix, "\n"), prefix);
}

int main(int argc, char **argv)
{
	/* Three digits: the work, the allocator and the threads. */
	if (argc == 3 && !strcmp(argv[1], "--serve"))
		return serve(&works[argv[2][0] - '0'], &allocators[argv[2][1] - '0'],
			     argv[2][2] - '0');

	bench_init(argc, argv);
	find_mimalloc_3();
	for (const struct work *work = works; work < works + COUNT(works); work++)
		for (unsigned int threads = work->least_threads; threads <= work->most_threads;
		     threads++)
			run_row(work, threads);
	bench_run(&(struct bench_row){
		.name = "alloc/realloc",
		.title = "Grow a block by 64 KiB at a time to 256 MiB, and write it",
		.unit = "ms",
		.speedup = 0.5,
		.entries = { { "pinbuf", append,
			       &(struct appender){ pinbuf_realloc, free_pinbuf } },
			     { "glibc", append, &(struct appender){ realloc, free } } },
	});
	return 0;
}
