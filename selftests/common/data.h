/* SPDX-License-Identifier: GPL-2.0 */
/* Repeatable test data: random numbers, byte patterns and temporary files. */
#ifndef SELFTESTS_COMMON_DATA_H
#define SELFTESTS_COMMON_DATA_H

#include <stddef.h>
#include <stdint.h>

#define KiB(count) ((size_t)(count) << 10)
#define MiB(count) ((size_t)(count) << 20)
#define GiB(count) ((size_t)(count) << 30)

/* A first state for test_random(): PINBUF_TEST_SEED, a number or "random", else 1. It is printed. */
uint64_t test_seed(void);

/* SplitMix64. Any state will do, so threads may use the seed plus their number. */
static inline uint64_t test_random(uint64_t *state)
{
	uint64_t bits = *state += 0x9e3779b97f4a7c15ULL;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ULL;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111ebULL;
	return bits ^ bits >> 31;
}

/* From 0 to @bound - 1. */
static inline uint64_t test_random_below(uint64_t *state, uint64_t bound)
{
	return test_random(state) % bound;
}

/* From @low, which is not 0, to @high, with each power of two about as likely as any other. */
size_t test_random_size(uint64_t *state, size_t low, size_t high);

/*
 * The pattern is one endless stream of bytes. @start is the position of @data's first byte in it,
 * so the part of a block from offset N on matches @start + N.
 */
void test_fill(void *data, size_t size, uint64_t start);

/* The length of the leading part that holds the pattern: @size if all is well. */
size_t test_matching(const void *data, size_t size, uint64_t start);

/*
 * The path of @name in a directory of this program's own, which goes when the program ends. The
 * directory is under PINBUF_TEST_DIR, TMPDIR or /tmp. The string need not be freed.
 */
const char *test_path(const char *name);

/* The path of a new file with @size bytes of the pattern. */
const char *test_file(size_t size, uint64_t start);

#endif
