/* SPDX-License-Identifier: MIT */
/* A connection to the keeper, which carries one request. */
#ifndef PB_SHARE_CONNECTION_H
#define PB_SHARE_CONNECTION_H

#include <sys/un.h>

#include <pinbuf/keeper_protocol.h>

struct pb_connection {
	const struct pinbuf_keep_opts *opts;
	struct sockaddr_un address;
	int socket;
	bool answered; /* from then on, a signal would waste too much to end the call */
	bool lost; /* the keeper hung up, so the request is worth another try */
	bool is_private; /* the request that was sent */
	bool lacks_privacy; /* the keeper is of a release without it; this lasts for later tries */
	int64_t deadline; /* for the first answer */
	struct pinbuf_kept filler; /* whom the keeper has told us to wait for, if it has a name */
	int64_t tell_at; /* when the caller is to hear of that, or PB_FOREVER */
};

/* @connection starts as zeroes. Connects and sends @request. Disconnect afterwards, even if this fails. */
int pb_connect(struct pb_connection *connection, const struct pinbuf_keep_opts *opts,
	       const struct pinbuf_keeper_message *request);
void pb_disconnect(struct pb_connection *connection);

/* Waits, as the options say, until there is something to read. */
int pb_connection_wait(struct pb_connection *connection);

/* Waits for a message and checks its form. */
int pb_connection_read(struct pb_connection *connection, struct pinbuf_keeper_message *message);

struct pinbuf_kept pb_kept_of(const struct pinbuf_keeper_message *entry);

/* Passes on the result of a call on the socket, and notes if it means that the keeper hung up. */
int pb_connection_check(struct pb_connection *connection, int err);

/* Fails with -EBADMSG, for a message that has no place in the conversation. */
int pb_connection_garbled(const struct pb_connection *connection);

#endif
