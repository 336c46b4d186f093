// SPDX-License-Identifier: MIT
/* Copies between shuffled regions, beside a loop of memcpy(); and how planning scales. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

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
	struct iovec *regions = calloc(count, sizeof(*regions));

	if (!regions)
		bench_fail("out of memory");
	for (size_t i = 0; i < count; i++) {
		size_t other = bench_random(&seed) % (i + 1);

		regions[i] = regions[other];
		regions[other] = (struct iovec){ (void *)(block + i * size), size };
	}
	return regions;
}

static void cut(struct sides *sides, size_t bytes, size_t region)
{
	sides->bytes = bytes;
	sides->count = bytes / region;
	sides->dst = shuffled((uintptr_t)sides->dst_block, sides->count, region, 1);
	sides->src = shuffled((uintptr_t)sides->src_block, sides->count, region, 2);
}

static void uncut(struct sides *sides)
{
	free(sides->dst);
	free(sides->src);
}

static char *small_pages(void)
{
	char *block = mmap(NULL, LARGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (block == MAP_FAILED)
		bench_fail("out of memory");
	madvise(block, LARGE, MADV_NOHUGEPAGE);
	return memset(block, 1, LARGE);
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

static void with_copyv(const struct sides *sides)
{
	check(!pinbuf_copyv(sides->dst, sides->count, sides->src, sides->count, sides->bytes));
}

static void with_plan(const struct sides *sides)
{
	check(!pinbuf_plan_run(sides->plan));
}

/* Every sample has new bytes in each KiB of the source, so a copy that is left out shows. */
static double rate(struct sides *sides, void (*copy)(const struct sides *sides))
{
	size_t repeats = sides->bytes < SAMPLE_BYTES ? SAMPLE_BYTES / sides->bytes : 1;
	double seconds;

	for (size_t at = 0; at < sides->bytes; at += KIB)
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
			bench_fail("region %zu was copied wrongly", i);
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

static double copyv_alone_rate(void *sides)
{
	double result;

	check(!pinbuf_set_threads(0));
	result = copyv_rate(sides);
	check(!pinbuf_set_threads(PINBUF_THREADS_AUTO));
	return result;
}

static void large_row(struct sides *pinned, struct sides *plain, const char *name,
		      const char *title, size_t region, double speedup)
{
	struct bench_row row = {
		.name = name,
		.title = title,
		.unit = "GB/s",
		.speedup = speedup,
		.entries = {
			{ "pinbuf_copyv", copyv_rate, pinned, false },
			{ "memcpy, 4 KiB pages", memcpy_rate, plain, false },
			{ "memcpy, pinbuf's pages", memcpy_rate, pinned, true },
			{ "pinbuf_copyv, no workers", copyv_alone_rate, pinned, true },
		},
	};

	cut(pinned, LARGE, region);
	cut(plain, LARGE, region);
	bench_run(&row);
	uncut(plain);
	uncut(pinned);
}

static void cached_row(struct sides *sides, const char *name, const char *title, size_t bytes,
		       size_t region)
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

	cut(sides, bytes, region);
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

static void planning_row(const char *name, const char *title, size_t regions)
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
			{ "all the regions", planning_time, &many, false },
			{ "a tenth of the regions", planning_time, &few, false },
		},
	};

	cut(&many, regions * KIB, KIB);
	cut(&few, regions / 10 * KIB, KIB);
	bench_run(&row);
	uncut(&few);
	uncut(&many);
}

int main(int argc, char **argv)
{
	struct sides pinned = { 0 }, plain = { 0 };

	bench_init(argc, argv);
	/* Page size matters here, and locking does not. */
	check(!pinbuf_set_require(PINBUF_PAGEABLE));
	pinned.dst_block = pinned_pages();
	pinned.src_block = pinned_pages();
	plain.dst_block = small_pages();
	plain.src_block = small_pages();

	large_row(&pinned, &plain, "copy/2k", "256 MiB in shuffled regions of 2 KiB", 2 * KIB, 2.5);
	large_row(&pinned, &plain, "copy/64k", "256 MiB in shuffled regions of 64 KiB", 64 * KIB,
		  1.7);
	large_row(&pinned, &plain, "copy/128m", "256 MiB in two regions", 128 * MIB, 1.7);
	cached_row(&pinned, "copy/cached-one", "64 KiB in one region", 64 * KIB, 64 * KIB);
	cached_row(&pinned, "copy/cached-2k", "256 KiB in shuffled regions of 2 KiB", 256 * KIB,
		   2 * KIB);
	cached_row(&pinned, "copy/cached-64k", "2 MiB in shuffled regions of 64 KiB", 2 * MIB,
		   64 * KIB);
	planning_row("copy/plan-100k", "planning 100,000 shuffled regions a side", 100000);
	planning_row("copy/plan-1m", "planning 1,000,000 shuffled regions a side", 1000000);
	return 0;
}
