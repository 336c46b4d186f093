/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A stand-in for the drivers of CUDA and HIP. Where a real one would return an error, so does this.
 * Where a real one might hang or corrupt data, this names the broken rule and aborts. A copy of
 * registered memory happens as late as it may, when somebody waits for it.
 *
 * Under LD_PRELOAD it is CUDA's runtime too, and PyPI's torch takes it for a GPU. Kernels do nothing.
 *
 * It has two GPUs, unless CUDA_VISIBLE_DEVICES or HIP_VISIBLE_DEVICES is empty. With
 * STANDIN_ALLOCATES=BYTES, each call takes that much from malloc() while it holds its lock.
 */
#ifndef SELFTESTS_GPU_STANDIN_H
#define SELFTESTS_GPU_STANDIN_H

#include <stdbool.h>
#include <stddef.h>

#define STANDIN_GPUS 2

/* common/standin.py reads the names of the numbers here. */
struct standin {
	/* For a test to set. */
	long cannot_register, uses_host_page_tables, lacks_read_only, lacks_context_events;
	long refusal; /* the result of each registration */
	long shut_down; /* as while the process exits */
	long stalled; /* no work ends, and waits for it go on */
	long slow; /* an event is not ready until it is waited for; else the second time it is asked */
	long broken; /* waits fail, as after a kernel's fault */
	long fail_in; /* the call that counts this down to 0 fails */

	/* For a test to read. */
	long registrations, ranges, unregistered_under_gil;
	long pending, most_pending, blocking_copies; /* copies */
	long waiters, spinning_waits;
	long retained[STANDIN_GPUS];
	const char *failed; /* the name of that call */

	/* -1 unless one registration covers all of the range. */
	int (*flags_of)(const void *base, size_t size);
	/* Whether this thread has no context, the default capture mode and no last error. */
	bool (*thread_is_clean)(void);
};

extern struct standin standin;

#endif
