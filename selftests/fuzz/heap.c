// SPDX-License-Identifier: GPL-2.0
/* Sequences of heap calls, right and wrong, on a heap that is small enough to run out. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <pinbuf/pinbuf.h>

#include "alloc/heap/heap.h"
#include "fuzz.h"

#define BLOCKS 16
#define HEAP_BYTES (1 << 20)
#define MOST_CALLS 64

struct block {
	char *ptr;
	size_t size;
	char mark;
};

static struct pinbuf_heap *heap;

static void set(struct block *block, char *ptr, size_t size)
{
	*block = (struct block){ ptr, size, (char)size };
	if (ptr && size) {
		ptr[0] = block->mark;
		ptr[size - 1] = block->mark;
	}
}

static void drop(struct block *block)
{
	struct pinbuf_info info = { .struct_size = sizeof(info) };

	if (!block->ptr)
		return;
	require(!pinbuf_lookup(block->ptr + block->size / 2, &info));
	require(info.base == block->ptr && info.size == block->size);
	require(!block->size ||
		(block->ptr[0] == block->mark && block->ptr[block->size - 1] == block->mark));
	require(!pinbuf_free(block->ptr));
	require(pinbuf_lookup(block->ptr, NULL) == -ENOENT);
	block->ptr = NULL;
}

static void call(struct block *blocks, const uint8_t bytes[4])
{
	struct block *block = &blocks[bytes[0] % BLOCKS];
	size_t size = (size_t)bytes[1] << bytes[2] % 12;
	size_t alignment = (size_t)1 << bytes[3] % 16;
	char *ptr = block->ptr;

	switch (bytes[0] / BLOCKS % 4) {
	case 0:
		drop(block);
		require(!ptr || pinbuf_free(ptr) == -EINVAL);
		break;
	case 1:
		ptr = ptr ? pinbuf_realloc(ptr, size) : NULL;
		require(!ptr || !size || !block->size || ptr[0] == block->mark);
		if (ptr)
			set(block, ptr, size);
		break;
	case 2:
		require(size >= block->size || !size || !ptr || pinbuf_free(ptr + size) == -EINVAL);
		break;
	default:
		drop(block);
		ptr = pinbuf_heap_alloc(heap, alignment, size);
		require(ptr ? !((uintptr_t)ptr % alignment) : errno == ENOMEM);
		set(block, ptr, size);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct pinbuf_heap_opts opts = { .struct_size = sizeof(opts), .limit = HEAP_BYTES };
	struct block blocks[BLOCKS] = { 0 };

	if (!heap) {
		pinbuf_set_require(PINBUF_PAGEABLE);
		heap = pinbuf_heap_create(&opts);
		require(heap && !pinbuf_heap_reserve(heap, HEAP_BYTES));
	}
	for (size_t i = 0; i < size / 4 && i < MOST_CALLS; i++)
		call(blocks, data + i * 4);

	pb_pause_threads();
	require(!pb_broken_invariant());
	pb_resume_threads();
	for (int i = 0; i < BLOCKS; i++)
		drop(&blocks[i]);
	pinbuf_trim();
	return 0;
}
