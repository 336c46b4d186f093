// SPDX-License-Identifier: MIT
/* A range of sizes as people type it. */
#include <stdlib.h>
#include <string.h>

#include <pinbuf/base.h>

#include "range.h"

static int parse_bound(const char *text, const char *what, uint64_t *size)
{
	return text[strspn(text, " \t")] ? pinbuf_parse_size(text, what, size) : 0;
}

const char *parse_size_range(const char *text, struct size_range *range)
{
	struct size_range read = { .low = 0, .high = PINBUF_UNLIMITED };
	const char *colon = strchr(text, ':');
	char *low;
	int err;

	if (!colon)
		return "expected LOW:HIGH, such as 2m: or 4m:1g";
	low = strndup(text, colon - text);
	if (!low)
		return "out of memory";
	err = parse_bound(low, "LOW", &read.low) ?: parse_bound(colon + 1, "HIGH", &read.high);
	free(low);
	if (err)
		return pinbuf_last_error();
	if (read.low > read.high)
		return "LOW is above HIGH";
	*range = read;
	return NULL;
}
