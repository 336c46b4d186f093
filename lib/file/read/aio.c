// SPDX-License-Identifier: MIT
/* The kernel's native asynchronous reads. */
#include <errno.h>
#include <linux/aio_abi.h>
#include <stdlib.h>
#include <sys/syscall.h>

#include <pinbuf/file.h>

#include "base/fork.h"
#include "base/util.h"
#include "file/read/aio.h"

struct pb_aio {
	aio_context_t context;
	unsigned int in_flight;
};

/* Destroying a context waits for tens of milliseconds, so a few are kept for the next callers. */
static _Atomic(struct pb_aio *) idle[32];

static void forget_in_child(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(idle); i++)
		free(atomic_exchange(&idle[i], NULL));
}

PB_ON_FORK(PB_FORK_FILE, NULL, NULL, forget_in_child);

struct pb_aio *pb_aio_get(void)
{
	struct pb_aio *aio;

	for (size_t i = 0; i < ARRAY_SIZE(idle); i++) {
		aio = atomic_exchange(&idle[i], NULL);
		if (aio)
			return aio;
	}
	aio = calloc(1, sizeof(*aio));
	if (aio && syscall(SYS_io_setup, PINBUF_MAX_READ_DEPTH, &aio->context)) {
		free(aio);
		return NULL;
	}
	return aio;
}

void pb_aio_put(struct pb_aio *aio)
{
	for (size_t i = 0; i < ARRAY_SIZE(idle) && !aio->in_flight; i++) {
		struct pb_aio *none = NULL;

		if (atomic_compare_exchange_strong(&idle[i], &none, aio))
			return;
	}
	syscall(SYS_io_destroy, aio->context);
	free(aio);
}

bool pb_aio_start(struct pb_aio *aio, int fd, const struct iovec *iov, int count, uint64_t offset,
		  unsigned int tag)
{
	struct iocb request = {
		.aio_data = tag,
		.aio_lio_opcode = IOCB_CMD_PREADV,
		.aio_fildes = (uint32_t)fd,
		.aio_buf = (uintptr_t)iov,
		.aio_nbytes = (uint64_t)count,
		.aio_offset = (int64_t)offset,
	};
	struct iocb *list = &request;

	if (syscall(SYS_io_submit, aio->context, 1L, &list) != 1)
		return false;
	aio->in_flight++;
	return true;
}

bool pb_aio_wait(struct pb_aio *aio, unsigned int *tag, size_t *bytes)
{
	struct io_event event;
	long count;

	do
		count = syscall(SYS_io_getevents, aio->context, 1L, 1L, &event, NULL);
	while (!count || (count < 0 && errno == EINTR));
	if (count < 0)
		return false;
	aio->in_flight--;
	*tag = (unsigned int)event.data;
	*bytes = event.res > 0 ? (size_t)event.res : 0;
	return true;
}
