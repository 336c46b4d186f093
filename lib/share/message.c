// SPDX-License-Identifier: MIT
/* The message that carries a buffer over a Unix socket. Documentation/sharing.md fixes its format. */
#include <string.h>
#include <sys/socket.h>

#include "base/error.h"
#include "base/sized.h"
#include "share/descriptor.h"

#define MAGIC "PINBUFMS"
#define VERSION 1

/* Besides the descriptor: credentials, a pidfd and a security label, if the socket asks for them. */
#define CONTROL_ROOM 1024
#ifndef SCM_PIDFD
#define SCM_PIDFD 4
#endif

struct message {
	char magic[8];
	uint32_t version;
	uint32_t reserved;
	uint64_t offset;
	uint64_t size;
	uint64_t tag;
	uint64_t spare[3];
};

_Static_assert(sizeof(struct message) == 64, "the format is fixed");

union control {
	struct cmsghdr header;
	char bytes[CONTROL_ROOM];
};

/* Other sockets would carry the bytes, and drop the descriptor without a word. */
static int check_socket(int socket)
{
	socklen_t length = sizeof(int);
	int domain;

	if (getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &domain, &length) || domain != AF_UNIX)
		return pb_fail(ENOTSOCK, "descriptor %d is no Unix socket; use AF_UNIX", socket);
	return 0;
}

static int socket_fail(const char *verb)
{
	return pb_fail(errno, "cannot %s a buffer: %m; %s", verb,
		       errno == EAGAIN || errno == EINTR ? "try again when the socket is ready" :
		       errno == ETOOMANYREFS ? "let the peer receive, or raise \"ulimit -n\"" :
					       "check that the peer is connected");
}

/* The kernel queues so short a message whole or not at all, even on a stream. */
static int write_message(int socket, struct message *message, int fd)
{
	struct iovec bytes = { message, sizeof(*message) };
	union control control = { .bytes = "" };
	struct msghdr header = {
		.msg_iov = &bytes,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = CMSG_SPACE(sizeof(fd)),
	};

	control.header.cmsg_level = SOL_SOCKET;
	control.header.cmsg_type = SCM_RIGHTS;
	control.header.cmsg_len = CMSG_LEN(sizeof(fd));
	memcpy(CMSG_DATA(CMSG_FIRSTHDR(&header)), &fd, sizeof(fd));
	return sendmsg(socket, &header, MSG_NOSIGNAL) < 0 ? socket_fail("send") : 0;
}

int pinbuf_send(int socket, struct pinbuf *buf, const struct pinbuf_send_opts *opts)
{
	struct message message = { .version = VERSION };
	struct pinbuf_send_opts ours;
	int fd, err;

	if (pb_sized_in(&ours, opts, "pinbuf_send_opts") || check_socket(socket))
		return pb_errno();
	memcpy(message.magic, MAGIC, sizeof(message.magic));
	fd = pinbuf_share_fd(buf, ours.flags, &message.offset);
	if (fd < 0)
		return fd;
	message.size = pinbuf_size(buf);
	message.tag = ours.tag;
	err = write_message(socket, &message, fd);
	pb_close(fd);
	return err;
}

/* Keeps the first descriptor that the peer sent, closes all others, and counts the peer's. */
static size_t take_descriptors(struct msghdr *header, int *first)
{
	size_t count = 0;

	for (struct cmsghdr *part = CMSG_FIRSTHDR(header); part; part = CMSG_NXTHDR(header, part)) {
		bool sent = part->cmsg_type == SCM_RIGHTS;

		if (part->cmsg_level != SOL_SOCKET || (!sent && part->cmsg_type != SCM_PIDFD))
			continue;
		for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= part->cmsg_len;
		     at += sizeof(int)) {
			int fd;

			memcpy(&fd, CMSG_DATA(part) + at, sizeof(fd));
			if (sent && !count++)
				*first = fd;
			else
				pb_close(fd);
		}
	}
	return count;
}

static int check_message(const struct message *message, size_t length, int flags, size_t count)
{
	if (!length && !count)
		return pb_fail(EPIPE, "the peer has closed the socket; no more buffers will come");
	if (length != sizeof(*message) || (flags & MSG_TRUNC) ||
	    memcmp(message->magic, MAGIC, sizeof(message->magic)) || !message->version)
		return pb_fail(
			EBADMSG,
			"the bytes received are not from pinbuf_send(); read other data on the socket first");
	if (message->version > VERSION)
		return pb_fail(
			EPROTONOSUPPORT,
			"the message has format %u, and this libpinbuf reads up to %d; upgrade it",
			message->version, VERSION);
	if (!count && (flags & MSG_CTRUNC))
		return pb_fail(
			EMFILE,
			"the kernel dropped the buffer's descriptor; close some, or raise \"ulimit -n\"");
	if (count != 1)
		return pb_fail(EBADMSG,
			       "the message came with %zu descriptors, not 1; check the sender",
			       count);
	return 0;
}

/* Returns the descriptor that came with it. */
static int read_message(int socket, struct message *message)
{
	struct iovec bytes = { message, sizeof(*message) };
	union control control;
	struct msghdr header = {
		.msg_iov = &bytes,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	ssize_t length = recvmsg(socket, &header, MSG_CMSG_CLOEXEC);
	int fd = -1, err;

	if (length < 0)
		return socket_fail("receive");
	err = check_message(message, (size_t)length, header.msg_flags,
			    take_descriptors(&header, &fd));
	if (err && fd >= 0)
		pb_close(fd);
	return err ? err : fd;
}

struct pinbuf *pinbuf_receive(int socket, uint64_t *tag, const struct pinbuf_receive_opts *opts)
{
	struct message message = { 0 };
	struct pinbuf_receive_opts ours;
	struct pinbuf *buf = NULL;
	struct pb_import import;
	int fd;

	if (pb_receive_opts_in(&ours, opts) || check_socket(socket))
		return NULL;
	fd = read_message(socket, &message);
	if (fd < 0)
		return NULL;
	if (!pb_import_inspect(&import, fd))
		buf = pb_buffer_import(&import, message.offset, message.size, &ours);
	pb_close(fd);
	if (buf && tag)
		*tag = message.tag;
	return buf;
}
