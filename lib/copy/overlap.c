// SPDX-License-Identifier: MIT
/* The exact test for overlaps among steps, for when nothing cheaper has ruled them out. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "copy/step.h"

int pb_fail_overlap(enum pb_side other, uintptr_t address)
{
	return pb_fail(EINVAL, "a destination overlaps %s at 0x%" PRIxPTR "; %s",
		       other == PB_DST ? "another destination" : "a source", address,
		       other == PB_DST ? "write each byte once" : "copy through a third buffer");
}

static int check_destinations(const struct pb_step *by_dst, size_t count)
{
	for (size_t i = 1; i < count; i++)
		if (by_dst[i].dst < by_dst[i - 1].dst + by_dst[i - 1].size)
			return pb_fail_overlap(PB_DST, by_dst[i].dst);
	return 0;
}

static int check_sources(const struct pb_step *by_dst, const struct pb_step *by_src, size_t count)
{
	const struct pb_step *written = by_dst, *read = by_src;

	while (written < by_dst + count && read < by_src + count) {
		if (written->dst + written->size <= read->src)
			written++;
		else if (read->src + read->size <= written->dst)
			read++;
		else
			return pb_fail_overlap(PB_SRC, pb_max(written->dst, read->src));
	}
	return 0;
}

int pb_steps_check(struct pb_step *steps, size_t count, bool against_sources)
{
	struct pb_step *spare = pb_steps_alloc(against_sources ? 2 * count : count);
	int err;

	if (!spare)
		return -ENOMEM;
	pb_steps_sort(steps, spare, count, PB_DST);
	err = check_destinations(steps, count);
	if (!err && against_sources) {
		struct pb_step *by_src = memcpy(spare + count, steps, count * sizeof(*steps));

		pb_steps_sort(by_src, spare, count, PB_SRC);
		err = check_sources(steps, by_src, count);
	}
	free(spare);
	return err;
}
