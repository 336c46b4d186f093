// SPDX-License-Identifier: GPL-2.0
/*
 * A hook that makes each region a fixed buffer of io_uring, and reads that land in heap blocks.
 *
 * selftest: where=host,asan,guest
 */
#include <fcntl.h>
#include <liburing.h>

#include "common/library.h"

#define SLOTS 8
#define READS 12
#define SOURCE_SIZE MiB(1)

static struct io_uring ring;
static bool slot_used[SLOTS];
static int registrations;

static int fill_slot(unsigned int slot, void *base, size_t size)
{
	int done = io_uring_register_buffers_update_tag(&ring, slot, &(struct iovec){ base, size },
							NULL, 1);

	slot_used[slot] = base && done > 0;
	return done < 0 ? done : 0;
}

static int attach(void *context, const struct pinbuf_region_info *region, uint64_t *cookie)
{
	bool *unused = memchr(slot_used, false, SLOTS);

	if (!unused)
		return -ENOSPC;
	registrations++;
	*cookie = (uint64_t)(unused - slot_used);
	return fill_slot((unsigned int)*cookie, region->base, region->size);
}

static void detach(void *context, const struct pinbuf_region_info *region, uint64_t cookie)
{
	CHECK(!fill_slot((unsigned int)cookie, NULL, 0));
}

/* The disk, read directly, where there is one; else a file. Either holds the pattern. */
static int open_source(void)
{
	const char *disk = getenv("PINBUF_TEST_DISK");
	int fd = disk ? open(disk, O_RDWR | O_DIRECT) : open(test_file(SOURCE_SIZE, 0), O_RDONLY);

	CHECK(fd >= 0);
	if (disk)
		CHECK(pwrite(fd, filled(map_pages(SOURCE_SIZE / PAGE), SOURCE_SIZE, 0), SOURCE_SIZE,
			     0) == SOURCE_SIZE);
	return fd;
}

static void check_fixed_read(const struct pinbuf_hook *hook, int fd, char *block, size_t size,
			     size_t offset)
{
	struct io_uring_cqe *completion;
	uint64_t slot;

	CHECK(block && !pinbuf_hook_cookie(hook, block, &slot, NULL));
	io_uring_prep_read_fixed(io_uring_get_sqe(&ring), fd, block, size, offset, (int)slot);
	CHECK(io_uring_submit(&ring) == 1 && !io_uring_wait_cqe(&ring, &completion));
	CHECK(completion->res == size && is_intact(block, size, offset));
	io_uring_cqe_seen(&ring, completion);
}

FIXTURE(fixed)
{
	struct pinbuf_heap *heap;
	struct pinbuf_hook *hook;
};

FIXTURE_VARIANT(fixed)
{
	enum pinbuf_memory memory;
};

FIXTURE_VARIANT_ADD(fixed, private){ PINBUF_MEMORY_PRIVATE };
FIXTURE_VARIANT_ADD(fixed, shared){ PINBUF_MEMORY_SHARED };

FIXTURE_SETUP(fixed)
{
	NEED(!io_uring_queue_init(4, &ring, 0) && !io_uring_register_buffers_sparse(&ring, SLOTS),
	     "needs io_uring");
	self->heap = pinbuf_heap_create(OPTS(pinbuf_heap_opts, .memory = variant->memory));
	self->hook = pinbuf_hook_add(self->heap,
				     OPTS(pinbuf_hook_ops, .attach = attach, .detach = detach));
}

FIXTURE_TEARDOWN(fixed)
{
	pinbuf_heap_destroy(self->heap, NULL, NULL);
	EXPECT_EQ(NULL, memchr(slot_used, true, SLOTS));
	io_uring_queue_exit(&ring);
}

TEST_F(fixed, reads_land_in_heap_blocks_or_the_allocation_fails_cleanly)
{
	int fd = open_source();

	/* Linux 6.1 takes no mapping of a file, but for shmem. */
	if (variant->memory == PINBUF_MEMORY_SHARED && test_uses_device() &&
	    !test_kernel_at_least(6, 5)) {
		EXPECT_EQ(EOPNOTSUPP, error_of(pinbuf_heap_alloc(self->heap, 0, PAGE)));
		EXPECT_EQ(0, held_bytes());
		return;
	}
	for (size_t i = 1; i <= READS; i++) {
		size_t size = i == 1 ? PAGE : i * KiB(32);

		check_fixed_read(self->hook, fd, pinbuf_heap_alloc(self->heap, 0, size), size,
				 i * KiB(16));
	}
	EXPECT_EQ(2, registrations);
}

TEST_HARNESS_MAIN
