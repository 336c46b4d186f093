// SPDX-License-Identifier: MIT
/* Sizes as people type them, in integer arithmetic so that every result is exact. */
#include <string.h>

#include <pinbuf/base.h>

#include "base/error.h"
#include "base/text.h"

static int digit_value(char c)
{
	if (c >= '0' && c <= '9')
		return c - '0';
	if (c >= 'A' && c <= 'F')
		return c - 'A' + 10;
	return c >= 'a' && c <= 'f' ? c - 'a' + 10 : 16;
}

static const char *skip_digits(const char *text, int radix)
{
	while (digit_value(*text) < radix)
		text++;
	return text;
}

/* The power of two that a unit stands for, or -1. */
static int unit_shift(const char *unit)
{
	static const char *const letters[] = { "k", "m", "g", "t", "p", "e" };
	size_t length = pb_trim(&unit);

	if (!length || pb_is_word(unit, length, "b"))
		return 0;
	if (length > 1 && !pb_is_word(unit + 1, length - 1, "b") &&
	    !pb_is_word(unit + 1, length - 1, "i") && !pb_is_word(unit + 1, length - 1, "ib"))
		return -1;
	for (size_t i = 0; i < ARRAY_SIZE(letters); i++)
		if (pb_is_word(unit, 1, letters[i]))
			return 10 * ((int)i + 1);
	return -1;
}

/* The decimals in [@first, @end) times 2^@shift, rounded down. */
static uint64_t fraction_bytes(const char *first, const char *end, int shift)
{
	uint64_t bytes = 0;

	while (end > first)
		bytes = (bytes + ((uint64_t)digit_value(*--end) << shift)) / 10;
	return bytes;
}

static int parse(const char *text, uint64_t *size)
{
	size_t length = pb_trim(&text);
	const char *point, *decimals, *unit;
	uint64_t value = 0;
	int radix = 10;
	int shift;

	/* As ulimit, systemd and Docker spell it. */
	if (pb_is_word(text, length, "unlimited") || pb_is_word(text, length, "infinity") ||
	    pb_is_word(text, length, "-1")) {
		*size = PINBUF_UNLIMITED;
		return 0;
	}
	if (length > 2 && pb_is_word(text, 2, "0x")) {
		radix = 16;
		text += 2;
	}

	point = skip_digits(text, radix);
	decimals = point + (*point == '.' && radix == 10);
	unit = skip_digits(decimals, 10);
	shift = unit_shift(unit);
	if (shift < 0 || (decimals == point ? point == text : unit == decimals || !shift))
		return -EINVAL;

	for (; text < point; text++)
		if (pb_mul_overflows(value, radix, &value) ||
		    pb_add_overflows(value, digit_value(*text), &value))
			return -ERANGE;
	if (pb_mul_overflows(value, 1ULL << shift, &value))
		return -ERANGE;
	*size = value + fraction_bytes(decimals, unit, shift);
	return 0;
}

int pinbuf_parse_size(const char *text, const char *what, uint64_t *size)
{
	int err;

	if (!what)
		what = "size";
	if (!text || !size)
		return pb_fail(EINVAL, "%s: the text or the result is NULL; pass both", what);

	err = parse(text, size);
	if (err == -ERANGE)
		return pb_fail(
			ERANGE,
			"%s: \"%s\" needs more than 64 bits; write a smaller size, or unlimited",
			what, text);
	if (err)
		return pb_fail(
			EINVAL,
			"%s: \"%s\" is not a size; write it like 4096, 64k, 1.5g or unlimited",
			what, text);
	return 0;
}
