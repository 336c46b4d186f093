/* SPDX-License-Identifier: GPL-2.0 */
/* Ranges as numbers and as text, and a file to take them from. */
#ifndef SELFTESTS_FUZZ_RANGES_H
#define SELFTESTS_FUZZ_RANGES_H

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <pinbuf/pinbuf.h>

#include "fuzz.h"

/* Not whole pages, and more than the loader stages at once. */
#define FILE_SIZE 300001

#define BOUND_ROOM 32
#define TEXT_ROOM (2 * BOUND_ROOM + 2)

/* One side of a colon, and what it should be read as. */
struct bound {
	char text[BOUND_ROOM];
	bool absent, bad;
	uint64_t value;
};

struct typed_range {
	char text[TEXT_ROOM];
	struct bound left, right;
	bool bad;
};

/* Mostly within the file; else near its end, near a power of two, or anything. */
static inline uint64_t take_number(struct input *input)
{
	unsigned int kind = take(input, 1), near = kind / 32;

	switch (kind % 32) {
	case 0:
		return FILE_SIZE + near - 4;
	case 1:
		return (2ULL << take(input, 1) % 64) + near - 4;
	case 2:
		return take(input, 8);
	case 3:
		return UINT64_MAX - near / 4;
	default:
		return take(input, 3) % FILE_SIZE >> kind % 16;
	}
}

/* Any bytes but a colon. The size parser, which has a target of its own, is the judge of those. */
static inline void take_noise(struct input *input, struct bound *bound)
{
	size_t length = take(input, 1) % 8;

	for (size_t i = 0; i < length; i++)
		bound->text[i] = (char)take(input, 1);
	*strchrnul(bound->text, ':') = '\0';
	bound->absent = !bound->text[strspn(bound->text, " \t")];
	bound->bad = !bound->absent && pinbuf_parse_size(bound->text, NULL, &bound->value);
}

static inline struct bound take_bound(struct input *input)
{
	unsigned int spelling = take(input, 1) % 16;
	struct bound bound = { .value = take_number(input) };
	uintmax_t number = bound.value;

	if (spelling == 0) {
		take_noise(input, &bound);
	} else if (spelling < 3) {
		snprintf(bound.text, BOUND_ROOM, "%s", spelling == 1 ? "" : " \t");
		bound.absent = true;
	} else if (spelling < 5) {
		snprintf(bound.text, BOUND_ROOM, " %ju KiB ", number >> 10);
		bound.value = number >> 10 << 10;
	} else if (spelling < 7) {
		snprintf(bound.text, BOUND_ROOM, "0x%jx", number);
	} else if (spelling < 12 && number == UINT64_MAX) {
		snprintf(bound.text, BOUND_ROOM, "unlimited");
	} else {
		snprintf(bound.text, BOUND_ROOM, "%ju", number);
	}
	return bound;
}

/* Two bounds around one colon; now and then around none, or two. */
static inline struct typed_range take_typed_range(struct input *input)
{
	unsigned int form = take(input, 1) % 32;
	const char *colons = form == 1 ? "" : form == 2 ? "::" : ":";
	struct typed_range range;

	range.left = take_bound(input);
	range.right = take_bound(input);
	range.bad = range.left.bad || range.right.bad || strlen(colons) != 1;
	snprintf(range.text, TEXT_ROOM, "%s%s%s", range.left.text, colons, range.right.text);
	return range;
}

/* The model of a range of the file: false if it leaves the file, else with its real size. */
static inline bool resolve(struct pinbuf_file_range *range)
{
	if (range->size == PINBUF_TO_END && range->offset <= FILE_SIZE)
		range->size = FILE_SIZE - range->offset;
	return (__uint128_t)range->offset + range->size <= FILE_SIZE;
}

struct file {
	int fd;
	char path[32];
};

static inline struct file new_random_file(char bytes[FILE_SIZE])
{
	struct file file = { .fd = memfd_create("fuzz", 0) };
	unsigned int seed = 1;

	for (size_t i = 0; i < FILE_SIZE; i++)
		bytes[i] = (char)rand_r(&seed);
	require(write(file.fd, bytes, FILE_SIZE) == FILE_SIZE);
	snprintf(file.path, sizeof(file.path), "/proc/self/fd/%d", file.fd);
	return file;
}

#endif
