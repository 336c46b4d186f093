// SPDX-License-Identifier: MIT
/* The keeper's side of the conversation that follows a request. Documentation/sharing.md has them all. */
#include <errno.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <pinbuf/share.h>

#include "conversation.h"
#include "entry.h"
#include "table.h"

#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif

/* Waits for the socket or for @other, which it closes. True if the socket has news. */
static bool client_comes_first(const struct request *request, int other)
{
	struct pollfd wanted[] = { { request->socket, POLLIN, 0 }, { other, POLLIN, 0 } };

	while (poll(wanted, 2, -1) < 0 && errno == EINTR)
		continue;
	if (other >= 0)
		close(other);
	return wanted[0].revents;
}

/* A child of the client's may keep the socket open after its parent's death. So watch both. */
static bool client_lives_to_send(const struct request *request)
{
	int process = (int)syscall(SYS_pidfd_open, request->peer.pid, 0);

	return (process >= 0 || errno != ESRCH) && client_comes_first(request, process);
}

/* Asks for the buffer and publishes it. False if the client has gone. */
static bool take_buffer(struct request *request)
{
	struct pinbuf_receive_opts opts = {
		.struct_size = sizeof(opts),
		.flags = PINBUF_REGION_SHAREABLE,
		.max_size = request->room,
	};
	struct pinbuf *buf;

	if (!answer_send(request) || !client_lives_to_send(request))
		return false;
	buf = pinbuf_receive(request->socket, NULL, &opts);
	if (buf)
		table_publish(request, buf);
	else if (errno == EFBIG)
		refuse(request, EDQUOT,
		       "the buffer's whole region exceeds its limit; drop some names, or raise its --limit");
	else
		refuse(request, errno, "%s", pinbuf_last_error());
	return true;
}

/* Finds what would go wrong in sending the buffer, while there is still a way to say so. */
static void check_buffer(struct request *request)
{
	int fd = pinbuf_share_fd(request->buf, share_flags(&request->answer), NULL);

	if (fd >= 0)
		close(fd);
	else if (fd == -EPERM)
		request->answer.flags &= ~(uint64_t)PINBUF_KEEP_WRITABLE; /* a writer sealed it */
	else if (fd == -EBADF)
		refuse(request, EBADF, "a writer has punched holes in the buffer; drop the name");
	else
		refuse_for_shortage(request, -fd);
}

static void attach(struct request *request)
{
	struct pinbuf_send_opts opts = { .struct_size = sizeof(opts) };
	bool present = true;
	int gone;

	while (present && (gone = table_attach(request)) >= 0) {
		if (request->asked.hears_wait)
			answer_send(request);
		present = !client_comes_first(request, gone);
	}
	if (present && request->answer.type == PINBUF_KEEPER_SEND)
		present = take_buffer(request);
	table_end_turn(request);

	if (request->buf)
		check_buffer(request);
	opts.flags = share_flags(&request->answer);
	if (present && answer_send(request) && request->answer.type == PINBUF_KEEPER_ENTRY)
		request->was_sent_buffer = !pinbuf_send(request->socket, request->buf, &opts);
}

static void publish(struct request *request)
{
	table_invite(request);
	if (request->answer.type != PINBUF_KEEPER_SEND || take_buffer(request))
		answer_send(request);
}

void converse(struct request *request)
{
	switch (request->asked.type) {
	case PINBUF_KEEPER_PUBLISH:
		publish(request);
		break;
	case PINBUF_KEEPER_WITHDRAW:
		table_withdraw(request);
		answer_send(request);
		break;
	case PINBUF_KEEPER_LIST:
		do {
			table_next(request);
		} while (answer_send(request) && request->answer.type == PINBUF_KEEPER_ENTRY);
		break;
	default:
		attach(request);
	}
	pinbuf_unref(request->buf);
}
