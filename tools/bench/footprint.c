// SPDX-License-Identifier: MIT
/* What the heap's speed costs, with default settings: pinned bytes, metadata and system calls. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <pinbuf/pinbuf.h>

#include "harness/churn.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define STEPS 500000
#define ROUNDS 200
#define MAX_THREADS 2

struct trial {
	const char *name, *title, *unit;
	double (*measure)(const struct trial *trial);
	struct churn churn;
	unsigned int threads;
	double at_most;
};

struct block {
	void *ptr;
	size_t size;
};

/* Counted here, so that the heap does not mark its own work. */
static atomic_size_t live, peak_live;
static _Atomic(uint64_t) seed;
/* Shared with the parent: each sample is taken in a fresh process. */
static volatile double *result;

static void drop(struct block *block)
{
	if (pinbuf_free(block->ptr))
		bench_fail("%s", pinbuf_last_error());
	live -= block->size;
	*block = (struct block){ 0 };
}

static void replace(struct block *block, size_t size)
{
	size_t now, peak;

	drop(block);
	*block = (struct block){ pinbuf_aligned_alloc(CHURN_ALIGNMENT, size), size };
	if (!block->ptr)
		bench_fail("%s", pinbuf_last_error());
	now = atomic_fetch_add(&live, size) + size;
	for (peak = peak_live; now > peak && !atomic_compare_exchange_weak(&peak_live, &peak, now);)
		;
}

static struct block *new_blocks(size_t count)
{
	struct block *blocks = calloc(count, sizeof(*blocks));

	if (!blocks)
		bench_fail("out of memory");
	return blocks;
}

static void churn_on(const struct churn *churn, struct block *blocks)
{
	uint64_t random = seed++;

	for (size_t i = 0; i < churn->live + STEPS; i++)
		replace(&blocks[i < churn->live ? i : bench_random(&random) % churn->live],
			churn_size(churn, &random));
}

static void *run_churn(void *context)
{
	const struct churn *churn = context;
	struct block *blocks = new_blocks(churn->live);

	churn_on(churn, blocks);
	free(blocks);
	return NULL;
}

static struct pinbuf_stats read_stats(void)
{
	struct pinbuf_stats stats = { .struct_size = sizeof(stats) };

	pinbuf_get_stats(NULL, &stats);
	return stats;
}

static double held_over_live(void)
{
	return (double)read_stats().peak_held_bytes / (double)peak_live;
}

static double churn_ratio(const struct trial *trial)
{
	struct churn churn = trial->churn;
	pthread_t threads[MAX_THREADS];
	unsigned int count = trial->threads;

	for (unsigned int i = 0; i < count; i++)
		if (pthread_create(&threads[i], NULL, run_churn, &churn))
			bench_fail("cannot start a thread");
	for (unsigned int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	return held_over_live();
}

/* Each round fills 256 MiB with blocks around a size of its own, and frees all but @survivors. */
static double run_rounds(const struct trial *trial, size_t survivors)
{
	const size_t round_bytes = 256 << 20;
	struct block *blocks = new_blocks(round_bytes / trial->churn.low * 2 + 1);
	uint64_t random = seed++;

	for (int round = 0; round < ROUNDS; round++) {
		size_t middle = churn_size(&trial->churn, &random);
		struct churn around = { middle / 2, middle * 2, 0 };
		size_t count = 0;

		for (size_t bytes = 0; bytes < round_bytes; bytes += blocks[count++].size)
			replace(&blocks[count], churn_size(&around, &random));
		for (size_t i = 0; i < survivors && count; i++)
			blocks[bench_random(&random) % count] = (struct block){ 0 };
		while (count)
			drop(&blocks[--count]);
	}
	free(blocks);
	return held_over_live();
}

static double rounds_ratio(const struct trial *trial)
{
	return run_rounds(trial, 0);
}

static double survivors_ratio(const struct trial *trial)
{
	return run_rounds(trial, 1);
}

static double metadata_percent(const struct trial *trial)
{
	struct pinbuf_stats stats;

	churn_ratio(trial);
	stats = read_stats();
	return 100.0 * (double)stats.metadata_bytes / (double)stats.held_bytes;
}

static void count_call(int number)
{
	*result += 1;
}

/* After a first run to warm up, every system call is refused and counted. */
static double system_calls(const struct trial *trial)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigreturn, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { COUNT(rules), rules };
	struct block *blocks = new_blocks(trial->churn.live);

	seed = 0;
	churn_on(&trial->churn, blocks);
	churn_on(&trial->churn, blocks);
	signal(SIGSYS, count_call);
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
		bench_fail("cannot install a seccomp filter");
	churn_on(&trial->churn, blocks);
	_exit(0);
}

static double sample(void *context)
{
	const struct trial *trial = context;
	int status;

	*result = 0;
	seed += MAX_THREADS;
	if (!fork()) {
		*result = trial->measure(trial);
		_exit(0);
	}
	if (wait(&status) < 0 || status)
		bench_fail("%s failed", trial->name);
	return *result;
}

int main(int argc, char **argv)
{
	const struct churn many_small = { churn_small.low, churn_small.high, 300000 };
	const struct churn shifting = { 16 << 10, 16 << 20, 0 };
	struct trial trials[] = {
		{ "footprint/small", "Peak pinned over peak live: 300,000 blocks of 64 B to 4 KiB",
		  "x", churn_ratio, many_small, 1, 1.25 },
		{ "footprint/medium-1", "Peak pinned over peak live: 4 KiB to 1 MiB, 1 thread", "x",
		  churn_ratio, churn_medium, 1, 1.25 },
		{ "footprint/medium-2", "Peak pinned over peak live: 4 KiB to 1 MiB, 2 threads",
		  "x", churn_ratio, churn_medium, 2, 1.25 },
		{ "footprint/large-1", "Peak pinned over peak live: 1 to 32 MiB, 1 thread", "x",
		  churn_ratio, churn_large, 1, 1.35 },
		{ "footprint/large-2", "Peak pinned over peak live: 1 to 32 MiB, 2 threads", "x",
		  churn_ratio, churn_large, 2, 1.35 },
		{ "footprint/rounds", "Peak pinned over peak live: sizes change each round", "x",
		  rounds_ratio, shifting, 1, 1.35 },
		{ "footprint/survivors", "The same, but a block of each round is never freed", "x",
		  survivors_ratio, shifting, 1, 0 },
		{ "footprint/metadata",
		  "Metadata over heap: blocks of 4 KiB",
		  "%",
		  metadata_percent,
		  { 4096, 4096, 50000 },
		  1,
		  2 },
		{ "footprint/calls", "System calls in 500,000 steady steps: 4 KiB to 1 MiB",
		  "calls", system_calls, churn_medium, 1, 0.5 },
	};

	bench_init(argc, argv);
	result = mmap(NULL, sizeof(double), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
		      0);
	if (result == MAP_FAILED)
		bench_fail("out of memory");
	for (struct trial *trial = trials; trial < trials + COUNT(trials); trial++)
		bench_run(&(struct bench_row){
			.name = trial->name,
			.title = trial->title,
			.unit = trial->unit,
			.rounds = 3,
			.at_most = trial->at_most,
			.entries = { { .name = "pinbuf", .run = sample, .context = trial } },
		});
	return 0;
}
