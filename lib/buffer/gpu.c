// SPDX-License-Identifier: MIT
/* The hook that is built in. */
#include <pinbuf/heap.h>

#include "region/gpu/gpu.h"

struct pinbuf_hook *pinbuf_hook_add_gpu(struct pinbuf_heap *heap, enum pinbuf_gpu gpu)
{
	bool in_place = heap == pinbuf_default_heap(PINBUF_MEMORY_PRIVATE);
	struct pinbuf_hook_ops ops;

	return pb_gpu_hook_ops(gpu, in_place, &ops) ? NULL : pinbuf_hook_add(heap, &ops);
}
