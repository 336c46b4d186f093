// SPDX-License-Identifier: GPL-2.0
/* LOW:HIGH, as "pinbuf run" and the preload read it: both bounds exactly, or a refusal. */
#include "preload/range.h"

#include "ranges.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct typed_range typed = take_typed_range(&(struct input){ data, size });
	uint64_t low = typed.left.absent ? 0 : typed.left.value;
	uint64_t high = typed.right.absent ? UINT64_MAX : typed.right.value;
	char *noise = strndup((const char *)data, size);
	struct size_range range = { 2, 1 };
	const char *fault = parse_size_range(typed.text, &range);

	if (typed.bad || low > high)
		require(fault && *fault && range.low == 2 && range.high == 1);
	else
		require(!fault && range.low == low && range.high == high);

	require(noise);
	if (!parse_size_range(noise, &range))
		require(range.low <= range.high && strchr(noise, ':') &&
			strchr(noise, ':') == strrchr(noise, ':'));
	free(noise);
	return 0;
}
