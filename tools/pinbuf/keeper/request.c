// SPDX-License-Identifier: MIT
/* A client's request, of which nothing is trusted, and the keeper's next answer to it. */
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "request.h"

void answer_with(struct request *request, enum pinbuf_keeper_type type)
{
	request->answer = (struct pinbuf_keeper_message){
		.magic = PINBUF_KEEPER_MAGIC,
		.version = PINBUF_KEEPER_VERSION,
		.type = type,
	};
}

bool refuse(struct request *request, int error, const char *format, ...)
{
	va_list args;

	answer_with(request, PINBUF_KEEPER_END);
	request->answer.error = (uint32_t)error;
	errno = error;
	va_start(args, format);
	vsnprintf(request->answer.reason, sizeof(request->answer.reason), format, args);
	va_end(args);
	return false;
}

bool refuse_for_shortage(struct request *request, int error)
{
	return refuse(request, error, "%m; drop some names, or raise the keeper's limits");
}

bool answer_send(const struct request *request)
{
	return send(request->socket, &request->answer, sizeof(request->answer), MSG_NOSIGNAL) > 0;
}

static bool is_text(const char *field)
{
	return memchr(field, '\0', PINBUF_KEEP_TEXT_SIZE);
}

bool request_read(struct request *request)
{
	struct pinbuf_keeper_message *asked = &request->asked;
	/* With no room for control messages, the kernel discards any descriptors that came along. */
	ssize_t length = recv(request->socket, asked, sizeof(*asked), MSG_TRUNC);
	bool is_ours = length >= (ssize_t)offsetof(struct pinbuf_keeper_message, type) &&
		       asked->magic == PINBUF_KEEPER_MAGIC && asked->version;

	if (is_ours && asked->version > PINBUF_KEEPER_VERSION)
		return refuse(request, EPROTONOSUPPORT,
			      "it speaks up to version %d, not %" PRIu32 "; upgrade the keeper",
			      PINBUF_KEEPER_VERSION, asked->version);
	if (!is_ours || length != sizeof(*asked) || !is_text(asked->name) || !is_text(asked->tag) ||
	    asked->type < PINBUF_KEEPER_ATTACH || asked->type > PINBUF_KEEPER_LIST ||
	    (asked->flags & ~(uint64_t)(PINBUF_KEEP_WRITABLE | PINBUF_KEEP_PRIVATE)) ||
	    (!asked->name[0] && asked->type != PINBUF_KEEPER_LIST))
		return refuse(request, EBADMSG,
			      "the request is malformed; see <pinbuf/keeper_protocol.h>");
	return true;
}
