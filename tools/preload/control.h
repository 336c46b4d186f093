/* SPDX-License-Identifier: MIT */
/* Which sizes get pinned memory. */
#ifndef TOOLS_PRELOAD_CONTROL_H
#define TOOLS_PRELOAD_CONTROL_H

#include <stdbool.h>
#include <stddef.h>

/* Whether this thread should try the pinned heap for @size now. */
bool wants_pinned(size_t size);

/* Whether an allocation fails rather than take the system's memory. */
bool is_strict(void);

#endif
