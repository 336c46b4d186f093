// SPDX-License-Identifier: GPL-2.0
/* A real sharing message with any bits flipped: it is refused, or gives bytes of its region. */
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <pinbuf/pinbuf.h>

#include "fuzz.h"

#define ROOM 256

static uint8_t genuine[ROOM];
static size_t genuine_size, region_size;
static _Alignas(struct cmsghdr) char rights[CMSG_SPACE(sizeof(int))];

static struct msghdr header_for(struct iovec *bytes)
{
	return (struct msghdr){ .msg_iov = bytes,
				.msg_iovlen = 1,
				.msg_control = rights,
				.msg_controllen = sizeof(rights) };
}

static void capture(const int ends[2])
{
	struct pinbuf_region_opts opts = { sizeof(opts), .flags = PINBUF_REGION_SHAREABLE };
	struct iovec bytes = { genuine, ROOM };
	struct msghdr header = header_for(&bytes);
	struct pinbuf *buf;

	pinbuf_set_require(PINBUF_PAGEABLE);
	region_size = 2 * (size_t)getpagesize();
	buf = pinbuf_new_region(region_size, &opts);
	require(buf && !pinbuf_send(ends[0], buf, NULL));
	genuine_size = (size_t)recvmsg(ends[1], &header, 0);
	require(genuine_size < ROOM && CMSG_FIRSTHDR(&header));
	pinbuf_unref(buf);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct pinbuf_stats stats = { .struct_size = sizeof(stats) };
	uint8_t message[ROOM];
	struct iovec bytes = { message, 0 };
	struct msghdr header = header_for(&bytes);
	struct pinbuf *buf;
	int ends[2];

	require(!socketpair(AF_UNIX, size % 2 ? SOCK_STREAM : SOCK_SEQPACKET, 0, ends));
	if (!genuine_size)
		capture(ends);

	/* Up to four pairs of a place and the bits to flip there; then, at times, another length. */
	memcpy(message, genuine, ROOM);
	for (size_t i = 0; i + 1 < size && i < 8; i += 2)
		message[data[i] % genuine_size] ^= data[i + 1];
	bytes.iov_len = size > 9 && !(data[8] % 4) ? (size_t)data[9] + 1 : genuine_size;
	require(sendmsg(ends[0], &header, 0) > 0);
	close(ends[0]);

	buf = pinbuf_receive(ends[1], NULL, NULL);
	require(buf || *pinbuf_last_error());
	require(pinbuf_size(buf) <= region_size);
	if (pinbuf_size(buf))
		require(!((volatile char *)pinbuf_data(buf))[pinbuf_size(buf) - 1]);
	pinbuf_unref(buf);
	close(ends[1]);
	require(!pinbuf_get_stats(NULL, &stats) && !stats.held_bytes);
	return 0;
}
