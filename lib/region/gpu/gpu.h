/* SPDX-License-Identifier: MIT */
/* A GPU's driver in the form of a hook. */
#ifndef PB_REGION_GPU_GPU_H
#define PB_REGION_GPU_GPU_H

#include <pinbuf/gpu.h>

/*
 * Loads and starts the driver, so call it with no lock held. One driver always gives the same
 * context. Its attach sets the thread's error text.
 */
int pb_gpu_hook_ops(enum pinbuf_gpu which, struct pinbuf_hook_ops *ops);

#endif
