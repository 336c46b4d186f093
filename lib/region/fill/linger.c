// SPDX-License-Identifier: MIT
/* Waiting for memory that is on its way back. */
#include "base/clock.h"
#include "base/futex.h"
#include "region/fill/linger.h"

#define NAP_NS (NS_PER_SECOND / 500)
/* A worker of the kernel's takes an io_uring apart, usually within some tens of milliseconds. */
#define LINGERING_NS (NS_PER_SECOND / 2)

static _Atomic(int64_t) lingering_deadline;

bool pb_nap_before(int64_t deadline_ns)
{
	uint32_t never = 0;

	if (pb_now_ns() >= deadline_ns)
		return false;
	pb_futex_wait(&never, 0, NAP_NS, PB_FUTEX_PRIVATE);
	return true;
}

void pb_note_lingering(void)
{
	pb_store(&lingering_deadline, pb_deadline_ns(LINGERING_NS));
}

int64_t pb_lingering_deadline(void)
{
	return pb_load(&lingering_deadline);
}
