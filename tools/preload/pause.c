// SPDX-License-Identifier: MIT
/*
 * The heap trims itself and asks the kernel before it fails, which is far too slow to repeat for
 * every block. So for a while it is asked only if it would then hold clearly less than it was
 * refused. All this is a hint, and orders nothing.
 */
#include <stdatomic.h>
#include <time.h>

#include "pause.h"

#define LEAST_PAUSE_NS 100000000
/* However slow a failure is, the program spends no more than one part in this many on them. */
#define SHARE_OF_TIME 50
#define CLEARLY_LESS (1 << 20)

static _Atomic uint64_t resume_at; /* 0 outside a pause */
static _Atomic int64_t room;

uint64_t pause_clock_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

void pause_begin(size_t size, uint64_t start_ns)
{
	uint64_t now = pause_clock_ns();

	/* No size that large tells anything about the heap, and the sums must not overflow. */
	if (size > SIZE_MAX / 4)
		return;
	room = (int64_t)size - CLEARLY_LESS;
	resume_at = now + LEAST_PAUSE_NS + (now - start_ns) * SHARE_OF_TIME;
}

bool pause_forbids(size_t size, uint64_t now_ns)
{
	uint64_t until = resume_at;

	if (now_ns < until)
		return (int64_t)size > room;
	if (until)
		resume_at = 0;
	return false;
}

void pause_note_alloc(size_t size)
{
	if (resume_at)
		room -= (int64_t)size;
}

void pause_note_free(size_t size)
{
	if (resume_at)
		room += (int64_t)size;
}
