// SPDX-License-Identifier: MIT
/* Text for people: users' strings made harmless, and sizes. */
#include <pinbuf/base.h>

#include "text.h"

size_t decode_character(const char *text, uint32_t *code)
{
	static const uint32_t least[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	const unsigned char *bytes = (const unsigned char *)text;
	size_t length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);

	*code = bytes[0];
	if (bytes[0] < 0x80)
		return 1;
	if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
		return 0;

	*code &= 0x7f >> length;
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		*code = *code << 6 | (bytes[i] & 0x3f);
	}
	if (*code < least[length] || *code > 0x10ffff || (*code >= 0xd800 && *code <= 0xdfff))
		return 0;
	return length;
}

bool is_control(uint32_t code)
{
	return code < ' ' || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
	       (code >= 0x2066 && code <= 0x2069);
}

void print_escaped(FILE *out, const char *text)
{
	while (*text) {
		uint32_t code;
		size_t length = decode_character(text, &code);

		if (length && !is_control(code)) {
			fwrite(text, 1, length, out);
			text += length;
		} else {
			fprintf(out, "\\x%02x", (unsigned char)*text++);
		}
	}
}

struct size_text format_size(uint64_t bytes)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
	struct size_text size = { "unlimited" };
	uint64_t scale = 1;
	size_t unit = 0;

	if (bytes == PINBUF_UNLIMITED)
		return size;
	for (; bytes / scale >= 1024; scale *= 1024)
		unit++;
	snprintf(size.text, sizeof(size.text), "%.*f %s", bytes % scale ? 1 : 0,
		 (double)bytes / (double)scale, units[unit]);
	return size;
}

const char *backend_name(enum pinbuf_backend backend)
{
	static const char *const names[] = {
		[PINBUF_BACKEND_AUTO] = "auto",
		[PINBUF_BACKEND_DEVICE] = "device",
		[PINBUF_BACKEND_FALLBACK] = "fallback",
		[PINBUF_BACKEND_URING] = "uring",
	};

	return names[backend];
}
