/* SPDX-License-Identifier: MIT */
/* Telling when a GPU's driver is the one that allocates. */
#ifndef TOOLS_PRELOAD_DRIVER_H
#define TOOLS_PRELOAD_DRIVER_H

#include <stdbool.h>

/* Says that the heap may call a driver from now on. Until then, the next is false and cheap. */
void watch_for_driver(void);

/* Says that the library has looked for a driver. It does not use one in a child after that. */
void note_driver_search(void);
void forget_driver_in_child(void);

/* Whether a driver is among this thread's callers. */
bool is_inside_driver(void);

#endif
