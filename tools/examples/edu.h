/* SPDX-License-Identifier: MIT */
/*
 * QEMU's "edu" PCI device as a copy engine. edu.c and vfio.c share it: they differ in how they
 * reach the registers, and in the address at which the device sees a byte.
 */
#ifndef EXAMPLES_EDU_H
#define EXAMPLES_EDU_H

#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <linux/pci_regs.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <pinbuf/pinbuf.h>

#define EDU_PCI_ID 0x11e81234
#define EDU_REGISTER_BYTES 4096
/* It copies between memory and a buffer of its own, at this address. */
#define EDU_BUFFER 0x40000
#define EDU_MAX_TRANSFER 2048
#define EDU_RUN 1
#define EDU_TO_MEMORY 2
#define EDU_PATIENCE_MS 10000

/* Indexes of the 64-bit registers. */
enum {
	EDU_SOURCE = 0x80 / 8,
	EDU_DESTINATION,
	EDU_COUNT,
	EDU_COMMAND
};

struct edu {
	volatile uint64_t *registers;
	/* Finds where the device sees @ptr, and how many of the @size bytes follow it there. */
	int (*translate)(void *context, const void *ptr, size_t size, struct pinbuf_extent *first);
	void *context;
};

/* Checks that this configuration space is edu's, and lets the device start transfers or not. */
static inline void edu_set_bus_master(int fd, off_t config, bool master)
{
	uint16_t command = PCI_COMMAND_MEMORY | (master ? PCI_COMMAND_MASTER : 0);
	uint32_t id;

	if (pread(fd, &id, sizeof(id), config + PCI_VENDOR_ID) != sizeof(id) || id != EDU_PCI_ID)
		errx(1, "the device is not edu; find it with \"lspci -D -d 1234:11e8\"");
	if (pwrite(fd, &command, sizeof(command), config + PCI_COMMAND) != sizeof(command))
		err(1, "cannot set bus mastering");
}

static inline void edu_map_registers(struct edu *edu, int fd, off_t bar)
{
	edu->registers =
		mmap(NULL, EDU_REGISTER_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, bar);
	if (edu->registers == MAP_FAILED)
		err(1, "cannot map the registers");
}

static inline void edu_transfer(struct edu *edu, struct pinbuf_extent memory, size_t offset,
				bool to_memory)
{
	printf("%s %4" PRIu64 " bytes at %#" PRIx64 "\n", to_memory ? "write" : "read ",
	       memory.size, memory.address);
	edu->registers[to_memory ? EDU_DESTINATION : EDU_SOURCE] = memory.address;
	edu->registers[to_memory ? EDU_SOURCE : EDU_DESTINATION] = EDU_BUFFER + offset;
	edu->registers[EDU_COUNT] = memory.size;
	__sync_synchronize();
	edu->registers[EDU_COMMAND] = EDU_RUN | (to_memory ? EDU_TO_MEMORY : 0);
	for (int waited = 0; edu->registers[EDU_COMMAND] & EDU_RUN; waited++) {
		/* A real driver resets its device before it fails a copy and the memory is reused. */
		if (waited == EDU_PATIENCE_MS)
			errx(1, "the device hangs");
		usleep(1000);
	}
	__sync_synchronize();
}

/* Moves one side of a step to or from the device's buffer, an extent at a time. */
static inline int edu_move(struct edu *edu, const char *ptr, size_t size, bool to_memory)
{
	struct pinbuf_extent extent;

	for (size_t done = 0; done < size; done += extent.size) {
		int error = edu->translate(edu->context, ptr + done, size - done, &extent);

		if (error) {
			warnx("%s", pinbuf_last_error());
			return error;
		}
		edu_transfer(edu, extent, done, to_memory);
	}
	return 0;
}

/* This polls, to be short. With an interrupt, its handler would signal the fence. */
static inline int edu_start(void *edu, const struct pinbuf_step *steps, size_t count,
			    struct pinbuf_fence *done)
{
	int error = 0;

	for (size_t i = 0; i < count && !error; i++) {
		error = edu_move(edu, steps[i].src, steps[i].size, false);
		if (!error)
			error = edu_move(edu, steps[i].dst, steps[i].size, true);
	}
	pinbuf_fence_signal(done, error);
	return 0;
}

/* Has the device copy a pattern from two ranges to two others, and checks what arrives. */
static inline void edu_copy_and_check(struct edu *edu, const struct iovec dst[2],
				      const struct iovec src[2])
{
	struct pinbuf_engine engine = {
		.struct_size = sizeof(engine),
		.start = edu_start,
		.context = edu,
		.max_transfer = EDU_MAX_TRANSFER,
	};
	struct pinbuf_queue_opts opts = { .struct_size = sizeof(opts), .engine = &engine };
	struct pinbuf_queue *queue = pinbuf_queue_create(&opts);
	size_t sent = 0, checked = 0;
	struct pinbuf_fence *fence;

	for (int i = 0; i < 2; i++) {
		memset(dst[i].iov_base, 0xff, dst[i].iov_len);
		for (size_t at = 0; at < src[i].iov_len; at++)
			((unsigned char *)src[i].iov_base)[at] = sent++ % 251;
	}

	fence = queue ? pinbuf_queue_copyv(queue, dst, 2, src, 2, sent) : NULL;
	if (!fence || pinbuf_fence_wait(fence, PINBUF_FOREVER))
		errx(1, "%s", pinbuf_last_error());
	pinbuf_fence_unref(fence);
	pinbuf_queue_destroy(queue);

	for (int i = 0; i < 2; i++)
		for (size_t at = 0; at < dst[i].iov_len; at++, checked++)
			if (((unsigned char *)dst[i].iov_base)[at] != checked % 251)
				errx(1, "byte %zu arrived wrong", checked);
	printf("edu copied %zu bytes\n", checked);
}

#endif
