// SPDX-License-Identifier: GPL-2.0
/* A plug-in that contains the static library. Naming a call links it in, and exports it. */
#include <pinbuf/pinbuf.h>

void *const plugin_calls[] = { pinbuf_malloc, pinbuf_set_threads };
