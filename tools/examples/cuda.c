// SPDX-License-Identifier: MIT
/* Memory that a GPU can copy asynchronously. It builds without a toolkit, and skips without a GPU. */
#include <err.h>
#include <errno.h>
#include <stdio.h>

#include <pinbuf/pinbuf.h>

int main(void)
{
	struct pinbuf_heap *heap = pinbuf_default_heap(PINBUF_MEMORY_PRIVATE);
	struct pinbuf_info info = { .struct_size = sizeof(info) };
	void *batch;

	/* EEXIST: PINBUF_REGISTER has done it already. */
	if (!pinbuf_hook_add_gpu(heap, PINBUF_GPU_AUTO) && errno != EEXIST) {
		if (errno != ENODEV)
			errx(1, "%s", pinbuf_last_error());
		printf("skipped: %s\n", pinbuf_last_error());
		return 0;
	}

	/* This can go to cudaMemcpyAsync() or hipMemcpyAsync(). Free it after the copy has ended. */
	batch = pinbuf_malloc(4 << 20);
	if (!batch || pinbuf_lookup(batch, &info))
		errx(1, "%s", pinbuf_last_error());
	printf("%zu bytes are registered, and %s\n", info.size,
	       pinbuf_guarantee_name(info.guarantee));
	return pinbuf_free(batch);
}
