// SPDX-License-Identifier: MIT
/* Growing arrays, whose room is their count rounded up to a power of two. */
#include "array.h"
#include "command.h"

void *grow_array(void *array, size_t count, size_t item_size)
{
	if (count & (count - 1))
		return array;
	array = reallocarray(array, count ? 2 * count : 1, item_size);
	if (!array)
		exit(failure("out of memory"));
	return array;
}
