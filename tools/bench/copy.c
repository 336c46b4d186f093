// SPDX-License-Identifier: MIT
/* Copies between shuffled segments, beside loops of memcpy(); and how planning scales. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include <pinbuf/pinbuf.h>

#include "harness/bench.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define LARGE (256 * MIB)
/* A sample of a small copy repeats it until this much has moved. */
#define SAMPLE_BYTES (128 * MIB)

/* Two blocks of memory, and one way to cut and shuffle them. */
struct sides {
	char *dst_block, *src_block;
	struct iovec *dst, *src;
	size_t count, bytes;
	struct pinbuf_plan *plan;
	uint64_t stamp;
};

static void check(bool good)
{
	if (!good)
		bench_fail("%s", pinbuf_last_error());
}

static struct iovec *shuffled(uintptr_t block, size_t count, size_t size, uint64_t seed)
{
	struct iovec *segments = calloc(count, sizeof(*segments));

	if (!segments)
		bench_fail("out of memory");
	for (size_t i = 0; i < count; i++) {
		size_t other = bench_random(&seed) % (i + 1);

		segments[i] = segments[other];
		segments[other] = (struct iovec){ (void *)(block + i * size), size };
	}
	return segments;
}

static void cut(struct sides *sides, size_t bytes, size_t segment)
{
	sides->bytes = bytes;
	sides->count = bytes / segment;
	sides->dst = shuffled((uintptr_t)sides->dst_block, sides->count, segment, 1);
	sides->src = shuffled((uintptr_t)sides->src_block, sides->count, segment, 2);
}

static void uncut(struct sides *sides)
{
	free(sides->dst);
	free(sides->src);
}

static char *pinned_pages(void)
{
	char *block = pinbuf_aligned_alloc(2 * MIB, LARGE);

	check(block);
	return memset(block, 1, LARGE);
}

static void with_memcpy(const struct sides *sides)
{
	for (size_t i = 0; i < sides->count; i++)
		memcpy(sides->dst[i].iov_base, sides->src[i].iov_base, sides->src[i].iov_len);
}

struct share {
	pthread_t thread;
	struct sides sides;
};

static void *copy_share(void *share)
{
	with_memcpy(&((struct share *)share)->sides);
	return NULL;
}

static void with_threads(const struct sides *sides)
{
	static struct share shares[PINBUF_MAX_THREADS + 1];
	int workers;

	check(!pinbuf_get_threads(&workers));
	for (int i = workers; i >= 0; i--) {
		size_t first = sides->count * i / (workers + 1);

		shares[i].sides = (struct sides){
			.dst = sides->dst + first,
			.src = sides->src + first,
			.count = sides->count * (i + 1) / (workers + 1) - first,
		};
		if (i && pthread_create(&shares[i].thread, NULL, copy_share, &shares[i]))
			bench_fail("cannot start a thread");
	}
	copy_share(shares);
	for (int i = 1; i <= workers; i++)
		pthread_join(shares[i].thread, NULL);
}

static void with_copyv(const struct sides *sides)
{
	check(!pinbuf_copyv(sides->dst, sides->count, sides->src, sides->count, sides->bytes));
}

static void with_plan(const struct sides *sides)
{
	check(!pinbuf_plan_run(sides->plan));
}

/* Every sample has new bytes in each segment of the source, so a copy that is left out shows. */
static double rate(struct sides *sides, void (*copy)(const struct sides *sides))
{
	size_t repeats = sides->bytes < SAMPLE_BYTES ? SAMPLE_BYTES / sides->bytes : 1;
	double seconds;

	for (size_t at = 0; at < sides->bytes; at += 256)
		*(uint64_t *)(sides->src_block + at) = bench_random(&sides->stamp);
	seconds = -bench_now();
	for (size_t i = 0; i < repeats; i++) {
		copy(sides);
		bench_keep(sides);
	}
	seconds += bench_now();
	for (size_t i = 0; i < sides->count; i++)
		if (memcmp(sides->dst[i].iov_base, sides->src[i].iov_base, sides->src[i].iov_len) !=
		    0)
			bench_fail("segment %zu was copied wrongly", i);
	return (double)(repeats * sides->bytes) / seconds / 1e9;
}

static double memcpy_rate(void *sides)
{
	return rate(sides, with_memcpy);
}

static double copyv_rate(void *sides)
{
	return rate(sides, with_copyv);
}

static double plan_rate(void *sides)
{
	return rate(sides, with_plan);
}

static double threads_rate(void *sides)
{
	return rate(sides, with_threads);
}

/* The machine's limit. */
static double straight_rate(void *context)
{
	struct sides whole = *(struct sides *)context;

	whole.dst = &(struct iovec){ whole.dst_block, whole.bytes };
	whole.src = &(struct iovec){ whole.src_block, whole.bytes };
	whole.count = 1;
	return rate(&whole, with_copyv);
}

static void large_row(struct sides *sides, const char *name, const char *title, size_t segment,
		      double speedup)
{
	struct bench_row row = {
		.name = name,
		.title = title,
		.unit = "GB/s",
		.rounds = 21,
		.speedup = speedup,
		.entries = {
			{ "pinbuf_copyv", copyv_rate, sides, false },
			{ "memcpy on as many threads", threads_rate, sides, false },
			{ "naive: memcpy on one thread", memcpy_rate, sides, true },
			{ "limit: one straight copy", straight_rate, sides, true },
		},
	};

	if (!bench_wanted(name))
		return;
	cut(sides, LARGE, segment);
	bench_run(&row);
	uncut(sides);
}

static void cached_row(struct sides *sides, const char *name, const char *title, size_t bytes,
		       size_t segment)
{
	struct bench_row row = {
		.name = name,
		.title = title,
		.unit = "GB/s",
		.rounds = 31,
		.slowdown = 1.1,
		.entries = {
			{ "pinbuf_copyv", copyv_rate, sides, false },
			{ "memcpy", memcpy_rate, sides, false },
			{ "pinbuf_plan_run", plan_rate, sides, true },
		},
	};

	cut(sides, bytes, segment);
	sides->plan =
		pinbuf_plan_new(sides->dst, sides->count, sides->src, sides->count, bytes, NULL);
	check(sides->plan);
	bench_run(&row);
	pinbuf_plan_unref(sides->plan);
	uncut(sides);
}

static double planning_time(void *context)
{
	const struct sides *sides = context;
	double start = bench_now(), seconds;
	struct pinbuf_plan *plan = pinbuf_plan_new(sides->dst, sides->count, sides->src,
						   sides->count, sides->bytes, NULL);

	seconds = bench_now() - start;
	check(plan);
	if (pinbuf_plan_count(plan) < sides->count * 9 / 10)
		bench_fail("a plan has only %zu steps", pinbuf_plan_count(plan));
	pinbuf_plan_unref(plan);
	return seconds * 1e3;
}

static void planning_row(const char *name, const char *title, size_t segments)
{
	/* The planner touches neither side. */
	struct sides many = { .dst_block = (char *)(1024 * MIB) }, few = many;
	struct bench_row row = {
		.name = name,
		.title = title,
		.unit = "ms",
		.rounds = 21,
		.slowdown = 12,
		.entries = {
			{ "all the segments", planning_time, &many, false },
			{ "a tenth of the segments", planning_time, &few, false },
		},
	};

	cut(&many, segments * KIB, KIB);
	cut(&few, segments / 10 * KIB, KIB);
	bench_run(&row);
	uncut(&few);
	uncut(&many);
}

int main(int argc, char **argv)
{
	struct sides pinned = { 0 };

	bench_init(argc, argv);
	/* Page size matters here, and locking does not. */
	check(!pinbuf_set_require(PINBUF_PAGEABLE));
	pinned.dst_block = pinned_pages();
	pinned.src_block = pinned_pages();

	large_row(&pinned, "copy/256", "256 MiB in shuffled segments of 256 B", 256, 1);
	large_row(&pinned, "copy/2k", "256 MiB in shuffled segments of 2 KiB", 2 * KIB, 1.6);
	large_row(&pinned, "copy/64k", "256 MiB in shuffled segments of 64 KiB", 64 * KIB, 1.5);
	large_row(&pinned, "copy/128m", "256 MiB in two segments", 128 * MIB, 0);
	cached_row(&pinned, "copy/cached-one", "64 KiB in one segment", 64 * KIB, 64 * KIB);
	cached_row(&pinned, "copy/cached-2k", "256 KiB in shuffled segments of 2 KiB", 256 * KIB,
		   2 * KIB);
	cached_row(&pinned, "copy/cached-64k", "2 MiB in shuffled segments of 64 KiB", 2 * MIB,
		   64 * KIB);
	planning_row("copy/plan-100k", "planning 100,000 shuffled segments a side", 100000);
	planning_row("copy/plan-1m", "planning 1,000,000 shuffled segments a side", 1000000);
	return 0;
}
