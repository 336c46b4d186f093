// SPDX-License-Identifier: MIT
/* The hook that is built in. */
#include "region/gpu/gpu.h"

struct pinbuf_hook *pinbuf_hook_add_gpu(struct pinbuf_heap *heap, enum pinbuf_gpu gpu)
{
	struct pinbuf_hook_ops ops;

	return pb_gpu_hook_ops(gpu, &ops) ? NULL : pinbuf_hook_add(heap, &ops);
}
