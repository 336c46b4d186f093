// SPDX-License-Identifier: MIT
/*
 * A cache of a file's blocks of 16 KiB, which are read with O_DIRECT into io_uring's fixed buffers.
 * It holds 4 MiB, or as much as "ulimit -l" allows, and writes the blocks to standard output.
 *
 *	cache FILE NUMBER...
 */
#include <err.h>
#include <fcntl.h>
#include <liburing.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <pinbuf/pinbuf.h>

#define BLOCK (16 << 10)
#define PLACES 1024
#define REGIONS 64

static struct io_uring ring;
static bool used[REGIONS];

static struct place {
	char *data;
	long number;
	int size;
} cache[PLACES];

static int set_buffer(uint64_t index, void *base, size_t size)
{
	int err = io_uring_register_buffers_update_tag(&ring, index, &(struct iovec){ base, size },
						       NULL, 1);

	used[index] = base && err >= 0;
	return err < 0 ? err : 0;
}

/* Each region is one fixed buffer, and its cookie is that buffer's index. */
static int attach(void *context, const struct pinbuf_region_info *region, uint64_t *cookie)
{
	for (*cookie = 0; *cookie < REGIONS; ++*cookie)
		if (!used[*cookie])
			return set_buffer(*cookie, region->base, region->size);
	return -ENOSPC;
}

static void detach(void *context, const struct pinbuf_region_info *region, uint64_t cookie)
{
	set_buffer(cookie, NULL, 0);
}

/* Whichever limit refuses a block, the cure is to evict another. */
static char *new_block(struct pinbuf_heap *heap)
{
	static size_t hand;
	char *data;

	for (size_t left = PLACES; !(data = pinbuf_heap_alloc(heap, 0, BLOCK));) {
		for (; left && !cache[hand].data; left--)
			hand = (hand + 1) % PLACES;
		if (!left)
			errx(1, "%s", pinbuf_last_error());
		pinbuf_free(cache[hand].data);
		cache[hand].data = NULL;
	}
	return data;
}

static void read_block(struct place *place, int fd, const struct pinbuf_hook *hook)
{
	struct io_uring_cqe *completion;
	uint64_t index;
	int result;

	pinbuf_hook_cookie(hook, place->data, &index, NULL);
	io_uring_prep_read_fixed(io_uring_get_sqe(&ring), fd, place->data, BLOCK,
				 (uint64_t)place->number * BLOCK, (int)index);
	result = io_uring_submit(&ring) < 0 ? -EIO : io_uring_wait_cqe(&ring, &completion);
	place->size = result ? result : completion->res;
	if (place->size < 0)
		errx(1, "cannot read block %ld: %s", place->number, strerror(-place->size));
	io_uring_cqe_seen(&ring, completion);
}

int main(int argc, char **argv)
{
	struct pinbuf_hook_ops ops = { sizeof(ops), attach, detach, .flags = PINBUF_HOOK_PINS };
	struct pinbuf_heap_opts opts = { sizeof(opts), .limit = 4 << 20 };
	struct pinbuf_heap *heap = pinbuf_heap_create(&opts);
	struct pinbuf_hook *hook;
	int fd, reads = 0;

	if (argc < 2)
		errx(2, "usage: cache FILE NUMBER...");
	fd = open(argv[1], O_RDONLY | O_DIRECT);
	if (fd < 0)
		err(1, "cannot open %s with O_DIRECT", argv[1]);
	errno = -(io_uring_queue_init(4, &ring, 0) ?:
			  io_uring_register_buffers_sparse(&ring, REGIONS));
	if (errno)
		err(1, "cannot set up io_uring");
	hook = pinbuf_hook_add(heap, &ops);
	if (!hook)
		errx(1, "%s", pinbuf_last_error());

	for (int i = 2; i < argc; i++) {
		long number = strtol(argv[i], NULL, 10);
		struct place *place = &cache[(unsigned long)number % PLACES];

		if (!place->data || place->number != number) {
			place->data = place->data ?: new_block(heap);
			place->number = number;
			read_block(place, fd, hook);
			reads++;
		}
		fwrite(place->data, 1, (size_t)place->size, stdout);
	}
	fprintf(stderr, "%d blocks, %d reads\n", argc - 2, reads);
	pinbuf_heap_destroy(heap, NULL, NULL);
	return 0;
}
