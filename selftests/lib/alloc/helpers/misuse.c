// SPDX-License-Identifier: GPL-2.0
/* A user's program for the debuggers. It reads one byte that it should not, or makes no mistake. */
#include <string.h>

#include <pinbuf/pinbuf.h>

static volatile char sink;

static char *written(char *block, size_t size)
{
	return memset(block, 1, size);
}

static char *freed(char *block)
{
	pinbuf_free(block);
	return block;
}

static char *from_pool(void)
{
	pinbuf_free(pinbuf_scratch_alloc(0, 1000));
	return written(pinbuf_scratch_alloc(0, 100), 100);
}

static char *of_dropped_buffer(void)
{
	struct pinbuf *buf = pinbuf_new(100, NULL);
	char *data = written(pinbuf_data(buf), 100);

	pinbuf_unref(buf);
	return data;
}

static char *freed_while_kept(char *block)
{
	struct pinbuf_fence *fence = pinbuf_fence_new();

	pinbuf_fence_keep_block(fence, block);
	pinbuf_free(block);
	pinbuf_fence_signal(fence, 0);
	pinbuf_fence_unref(fence);
	return block;
}

static void make_no_mistake(void)
{
	char *block = NULL;

	for (size_t size = 1; size < 300000; size *= 3)
		block = written(pinbuf_realloc(block, size), size);
	pinbuf_free(written(pinbuf_realloc(block, 10), 10));
	for (int i = 0; i < 3; i++) {
		freed(from_pool());
		freed_while_kept(from_pool());
	}
	of_dropped_buffer();
	pinbuf_trim();
}

int main(int argc, char **argv)
{
	const char *mistake = argc > 1 ? argv[1] : "";

	pinbuf_set_require(PINBUF_PAGEABLE);
	if (!strcmp(mistake, "small"))
		sink = *freed(written(pinbuf_malloc(100), 100));
	else if (!strcmp(mistake, "large"))
		sink = freed(written(pinbuf_malloc(100000), 100000))[99999];
	else if (!strcmp(mistake, "scratch"))
		sink = *freed(from_pool());
	else if (!strcmp(mistake, "kept"))
		sink = *freed_while_kept(from_pool());
	else if (!strcmp(mistake, "buffer"))
		sink = *of_dropped_buffer();
	else if (!strcmp(mistake, "overrun"))
		sink = written(pinbuf_malloc(100), 100)[100];
	else
		make_no_mistake();
	return 0;
}
