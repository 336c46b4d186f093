// SPDX-License-Identifier: GPL-2.0
/* Any text as a size: the answer is exact, or an error whose text is safe to print. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <pinbuf/base.h>

#include "fuzz.h"

/* The input's first bytes, as a number with a unit, against 128-bit arithmetic. */
static void check_exact(const uint8_t *data)
{
	unsigned int unit = data[8] % 6, hundredths = data[9] % 100;
	unsigned __int128 expected;
	uint64_t whole, parsed;
	char text[64];
	int err;

	memcpy(&whole, data, sizeof(whole));
	whole >>= data[10] % 64;
	snprintf(text, sizeof(text), "%ju.%02u%c", (uintmax_t)whole, hundredths, "kmgtpe"[unit]);
	expected = ((unsigned __int128)whole << 10 * (unit + 1)) +
		   ((unsigned __int128)hundredths << 10 * (unit + 1)) / 100;
	err = pinbuf_parse_size(text, NULL, &parsed);
	require(expected > UINT64_MAX ? err == -ERANGE : !err && parsed == expected);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size);
	uint64_t parsed;
	int err;

	require(text);
	err = pinbuf_parse_size(text, "the setting", &parsed);
	if (err) {
		require(err == -EINVAL || err == -ERANGE);
		require(strstr(pinbuf_last_error(), "the setting"));
		for (const char *at = pinbuf_last_error(); *at; at++)
			require((unsigned char)*at >= ' ' && *at != 0x7f);
	} else {
		require(!strpbrk(text, "-,") || parsed == PINBUF_UNLIMITED);
	}
	free(text);
	if (size > 10)
		check_exact(data);
	return 0;
}
