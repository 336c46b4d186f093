/* SPDX-License-Identifier: MIT */
/* A client's request, and the keeper's next answer to it. */
#ifndef TOOLS_PINBUF_KEEPER_REQUEST_H
#define TOOLS_PINBUF_KEEPER_REQUEST_H

#include <sys/socket.h>

#include <pinbuf/keeper_protocol.h>

struct request {
	int socket;
	struct ucred peer;
	struct pinbuf_keeper_message asked, answer;
	struct pinbuf *buf; /* a reference to what the answer describes, or NULL */
	uint64_t turn; /* the time of the entry that this client is filling, or 0 */
	uint64_t listed; /* 1 more than the owner of the last name that it was told of, or 0 */
	bool was_sent_buffer;
	uint64_t room; /* how many bytes it may send */
};

/* Waits for the request, and checks it. If it is false, the answer says why. */
bool request_read(struct request *request);

/* These set the answer. The last two return false. */
void answer_with(struct request *request, enum pinbuf_keeper_type type);
__attribute__((format(printf, 3, 4))) bool refuse(struct request *request, int error,
						  const char *format, ...);
bool refuse_for_shortage(struct request *request, int error);

bool answer_send(const struct request *request);

#endif
