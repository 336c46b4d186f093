/* SPDX-License-Identifier: MIT */
/* Keeping what the library allocates for itself from coming back into it. */
#ifndef TOOLS_PRELOAD_BYPASS_H
#define TOOLS_PRELOAD_BYPASS_H

#include <stdbool.h>

/* In the static TLS block, since reaching any other may call malloc(). */
#define thread_local_var _Thread_local __attribute__((__tls_model__("initial-exec")))

/* Above 0 while this thread works for the library, whose locks it may hold. */
extern thread_local_var unsigned int bypass_depth;

/* Whether the library may start threads on behalf of malloc(). Set once, at the start. */
extern bool threads_are_wanted;

/* The value of @call, during which the system serves all of this thread's allocations. */
#define BYPASSED(call)                     \
	({                                 \
		__typeof__(call) result__; \
		bypass_depth++;            \
		result__ = (call);         \
		bypass_depth--;            \
		result__;                  \
	})

#endif
