/* SPDX-License-Identifier: GPL-2.0 */
/* What the fuzz targets share. */
#ifndef SELFTESTS_FUZZ_FUZZ_H
#define SELFTESTS_FUZZ_FUZZ_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void require(bool condition)
{
	if (!condition)
		abort();
}

/* An input as a supply of choices. */
struct input {
	const uint8_t *data;
	size_t size;
};

/* Zeroes follow the end. */
static inline uint64_t take(struct input *input, int bytes)
{
	uint64_t value = 0;

	for (; bytes && input->size; bytes--, input->size--)
		value = value << 8 | *input->data++;
	return value;
}

#endif
