/* SPDX-License-Identifier: MIT */
/*
 * What a benchmark program needs. It prints each row's samples as a line of JSON, and
 * tools/bench/run judges and shows them. tools/bench/NAME.c calls its rows "NAME/...".
 */
#ifndef BENCH_H
#define BENCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define BENCH_MAX_ENTRIES 10

/* One way to do a row's work. */
struct bench_entry {
	const char *name;
	/* Does the work once, checks the result, and returns the figure in the row's unit. */
	double (*run)(void *context);
	void *context;
	bool aside; /* shown, but not one of the peers that the target is about */
};

/* Set one of the three targets, or none. */
struct bench_row {
	const char *name;
	const char *title;
	const char *unit; /* more is better if it ends in "/s", otherwise less */
	unsigned int rounds; /* the default is 7; one more, to warm up, comes first */
	double speedup; /* at least this many times better than the best peer */
	double slowdown; /* at most this many times worse than the best peer */
	double at_most; /* a bound on our own figure */
	struct bench_entry entries[BENCH_MAX_ENTRIES]; /* ours first */
};

/* The arguments are prefixes of the rows to run; with none, all run. */
void bench_init(int argc, char **argv);

/* Lets a program avoid the set-up for a row, or for all with this prefix, that will not run. */
bool bench_wanted(const char *name);

/* Runs the entries in turn, round after round, if the row is wanted. */
void bench_run(const struct bench_row *row);

/* Reports a row that this machine cannot run. */
void bench_skip(const char *name, const char *reason);

/* Ends the program, for a wrong result or a failed call. */
__attribute__((__noreturn__, __format__(__printf__, 1, 2))) void bench_fail(const char *format,
									    ...);

/* Monotonic seconds. */
double bench_now(void);

/* The next of a sequence that depends on the first *@state alone. */
static inline uint64_t bench_random(uint64_t *state)
{
	uint64_t value = *state += 0x9e3779b97f4a7c15ULL;

	value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9ULL;
	value = (value ^ (value >> 27)) * 0x94d049bb133111ebULL;
	return value ^ (value >> 31);
}

/* Makes the compiler assume that @ptr, and all memory, is used here. */
static inline void bench_keep(const void *ptr)
{
	__asm__ volatile("" : : "r"(ptr) : "memory");
}

#ifdef __cplusplus
}
#endif

#endif
