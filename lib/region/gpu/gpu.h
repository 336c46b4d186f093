/* SPDX-License-Identifier: MIT */
/* A GPU's driver in the form of a hook. */
#ifndef PB_REGION_GPU_GPU_H
#define PB_REGION_GPU_GPU_H

#include <pinbuf/gpu.h>

/*
 * Loads and starts the driver, so call it with no lock held. One driver always gives the same
 * context. Its attach sets the thread's error text.
 */
int pb_gpu_hook_ops(enum pinbuf_gpu asked, bool in_place, struct pinbuf_hook_ops *ops);

/* The same for the driver that PINBUF_REGISTER asks for. If there is none, @ops is left alone. */
int pb_gpu_asked_ops(bool in_place, struct pinbuf_hook_ops *ops);

bool pb_is_gpu_hook(const struct pinbuf_hook_ops *ops);

/*
 * For any hook, whether the attach that gave @cookie pinned its region. The program's own
 * registration with a GPU does not count: it may cover one page, or pages that are long gone.
 */
bool pb_hook_has_pinned(const struct pinbuf_hook_ops *ops, uint64_t cookie);

#endif
