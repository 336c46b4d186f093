// SPDX-License-Identifier: MIT
/* Reading users' text, and making it safe to show. */
#include <stdint.h>
#include <string.h>

#include "base/text.h"

size_t pb_printable_length(const char *text)
{
	/* Below these a sequence is overlong, or a C1 control. */
	static const uint32_t least[] = { [2] = 0xa0, [3] = 0x800, [4] = 0x10000 };
	const unsigned char *bytes = (const unsigned char *)text;
	size_t length;
	uint32_t code;

	if (bytes[0] < 0x80)
		return bytes[0] >= ' ' && bytes[0] != 0x7f;
	if (bytes[0] < 0xc0 || bytes[0] > 0xf4)
		return 0;

	length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
	code = bytes[0] & (0x7f >> length);
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	if (code < least[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return 0;
	return length;
}

size_t pb_trim(const char **text)
{
	static const char blanks[] = " \t\r\n";
	size_t length;

	*text += strspn(*text, blanks);
	length = strlen(*text);
	while (length && strchr(blanks, (*text)[length - 1]))
		length--;
	return length;
}

bool pb_is_word(const char *text, size_t length, const char *word)
{
	if (length != strlen(word))
		return false;
	for (size_t i = 0; i < length; i++) {
		bool upper = text[i] >= 'A' && text[i] <= 'Z';

		if (text[i] + (upper ? 'a' - 'A' : 0) != word[i])
			return false;
	}
	return true;
}

void pb_copy_name(char name[PB_NAME_SIZE], const char *text)
{
	size_t used = 0;

	memset(name, 0, PB_NAME_SIZE);
	while (text[used]) {
		size_t length = pb_printable_length(text + used);
		const char *from = length ? text + used : "?";

		length += !length;
		if (used + length >= PB_NAME_SIZE)
			break;
		memcpy(name + used, from, length);
		used += length;
	}
}
