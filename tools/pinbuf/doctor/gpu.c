// SPDX-License-Identifier: MIT
/* Registering a block with each GPU driver in turn, as PINBUF_REGISTER=auto would. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "gpu.h"

/* False if the driver has no GPU to offer, with the reason in pinbuf_last_error(). */
static bool try_driver(struct finding *finding, struct pinbuf_heap *heap, enum pinbuf_gpu gpu,
		       const char *name)
{
	struct pinbuf_info info = { .struct_size = sizeof(info) };
	struct pinbuf_hook *hook = pinbuf_hook_add_gpu(heap, gpu);
	void *block;

	if (!hook && errno == ENODEV)
		return false;
	block = hook ? pinbuf_heap_alloc(heap, 0, 1) : NULL;
	if (!block || pinbuf_lookup(block, &info))
		conclude(finding, SEVERITY_WARNING, "%s", pinbuf_last_error());
	else
		conclude(finding, SEVERITY_OK, "%s registers memory, which is then %s", name,
			 pinbuf_guarantee_name(info.guarantee));
	return true;
}

/* Of the last error without its remedy: most machines have no GPU, and need none. */
static int cause_length(void)
{
	return (int)strcspn(pinbuf_last_error(), ";");
}

void check_gpu(struct finding *finding, const struct facts *facts)
{
	struct pinbuf_heap *heap = allocates(facts) ? pinbuf_heap_create(NULL) : NULL;
	char cuda[sizeof(finding->detail) / 2];

	if (heap && !try_driver(finding, heap, PINBUF_GPU_CUDA, "CUDA")) {
		snprintf(cuda, sizeof(cuda), "%.*s", cause_length(), pinbuf_last_error());
		if (!try_driver(finding, heap, PINBUF_GPU_HIP, "HIP"))
			conclude(finding, SEVERITY_OK, "none: %s; %.*s", cuda, cause_length(),
				 pinbuf_last_error());
	}
	pinbuf_heap_destroy(heap, NULL, NULL);
}
