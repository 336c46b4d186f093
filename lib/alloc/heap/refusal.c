// SPDX-License-Identifier: MIT
/*
 * Repeating a refusal without asking again. A cache that evicts when it is refused stays at its
 * limit, and would have a region cleared and thrown away for each block.
 */
#include <string.h>
#include <sys/resource.h>

#include "alloc/heap/span.h"
#include "base/clock.h"
#include "base/settings.h"

/* The first few may have had a passing cause. */
#define LASTING_AFTER 8
/* Other processes and drivers change without a word, so attempts go on for this share of the time. */
#define ATTEMPT_SHARE 64
#define LONGEST_NS (NS_PER_SECOND / 20)

static struct pb_conditions present_conditions(void)
{
	struct pinbuf_settings settings;
	struct rlimit lockable = { 0 };

	pb_settings(&settings);
	getrlimit(RLIMIT_MEMLOCK, &lockable);
	return (struct pb_conditions){ pb_holdings.held + pb_holdings.promised, settings.limit,
				       lockable.rlim_cur, settings.backend, settings.require };
}

int pb_refusal_repeat(struct pinbuf_heap *heap, size_t size)
{
	struct pb_refusal *refusal = &heap->refusal;
	struct pb_conditions now;
	int err = 0;

	pb_alloc_lock();
	if (refusal->count >= LASTING_AFTER && size >= refusal->size &&
	    pb_now_ns() < refusal->until) {
		now = present_conditions();
		if (!memcmp(&now, &refusal->conditions, sizeof(now)))
			err = pb_error_raise(&refusal->error);
	}
	pb_alloc_unlock();
	return err;
}

void pb_refusal_note(struct pinbuf_heap *heap, size_t size, int64_t began_ns)
{
	struct pb_refusal *refusal = &heap->refusal;
	int64_t now = pb_now_ns(), wait = (now - began_ns) * ATTEMPT_SHARE;

	pb_alloc_lock();
	if (++refusal->count >= LASTING_AFTER) {
		pb_error_clear(&refusal->error);
		pb_error_save(&refusal->error);
		refusal->size = size;
		refusal->until = now + (wait < LONGEST_NS ? wait : LONGEST_NS);
		refusal->conditions = present_conditions();
	}
	pb_alloc_unlock();
}
