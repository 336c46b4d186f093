/* SPDX-License-Identifier: MIT */
/* The allocation workloads that the speed and the memory rows share. */
#ifndef BENCH_CHURN_H
#define BENCH_CHURN_H

#include <math.h>

#include "bench.h"

#define CHURN_ALIGNMENT 64

/* A thread keeps @live blocks of @low to @high bytes, and replaces a random one at each step. */
struct churn {
	size_t low, high, live;
};

static const struct churn churn_small = { 64, 4 << 10, 4096 };
static const struct churn churn_medium = { 4 << 10, 1 << 20, 2048 };
static const struct churn churn_large = { 1 << 20, 32 << 20, 64 };

/* Log-uniform. */
static inline size_t churn_size(const struct churn *churn, uint64_t *random)
{
	double fraction = (double)(bench_random(random) >> 11) * 0x1p-53;

	return (size_t)((double)churn->low *
			pow((double)churn->high / (double)churn->low, fraction));
}

#endif
