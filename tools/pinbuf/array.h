/* SPDX-License-Identifier: MIT */
/* Arrays, fixed and growing. */
#ifndef TOOLS_PINBUF_ARRAY_H
#define TOOLS_PINBUF_ARRAY_H

#include <stddef.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/* Makes room for one more item in an array of @count that only this has grown. Exits if it cannot. */
void *grow_array(void *array, size_t count, size_t item_size);

#endif
