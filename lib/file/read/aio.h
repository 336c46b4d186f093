/* SPDX-License-Identifier: MIT */
/* The kernel's native asynchronous reads, which containers allow where they forbid io_uring. */
#ifndef PB_FILE_AIO_H
#define PB_FILE_AIO_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

struct pb_aio;

/* For up to PINBUF_MAX_READ_DEPTH reads. NULL if the kernel refuses, which is no error. */
struct pb_aio *pb_aio_get(void);

/* Returns only when no read is in flight. */
void pb_aio_put(struct pb_aio *aio);

/* False if the read was not started. */
bool pb_aio_start(struct pb_aio *aio, int fd, const struct iovec *iov, int count, uint64_t offset,
		  unsigned int tag);

/* Waits for any one read, which has *@bytes 0 if it failed. False with errno if waiting failed. */
bool pb_aio_wait(struct pb_aio *aio, unsigned int *tag, size_t *bytes);

#endif
