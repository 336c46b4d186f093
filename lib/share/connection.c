// SPDX-License-Identifier: MIT
/* Reaching the keeper, and reading its messages. */
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/settings.h"
#include "share/connection.h"

#define SOCKET_NAME "pinbuf-keeper"
#define NS_PER_MS 1000000

_Static_assert(sizeof(struct pinbuf_keeper_message) == 1024, "the format is fixed");

static int find_path(const char *chosen, char *path, size_t size)
{
	const char *directory = pb_getenv("XDG_RUNTIME_DIR");
	int length;

	if (!chosen || !*chosen)
		chosen = pb_getenv("PINBUF_KEEPER");
	if (chosen)
		length = snprintf(path, size, "%s", chosen);
	else if (directory)
		length = snprintf(path, size, "%s/" SOCKET_NAME, directory);
	else
		length = snprintf(path, size, "/run/user/%u/" SOCKET_NAME, geteuid());
	if ((size_t)length >= size)
		return pb_fail(
			ENAMETOOLONG,
			"the path of the keeper's socket has %d bytes, which is too many; set PINBUF_KEEPER to a shorter one",
			length);
	return 0;
}

int pinbuf_keeper_path(char *path, size_t size)
{
	return find_path(NULL, path, path ? size : 0);
}

static int time_out(const struct pb_connection *connection)
{
	return pb_fail(
		ETIMEDOUT,
		"the keeper at %s did not answer in time; allow longer, or see with \"pinbuf kept\" whether the name is being filled",
		connection->address.sun_path);
}

static int explain(const struct pb_connection *connection)
{
	const char *path = connection->address.sun_path;

	switch (errno) {
	case ENOENT:
	case ECONNREFUSED:
		return pb_fail(
			ECONNREFUSED,
			"no keeper is running at %s; start one with \"pinbuf keep\" or \"systemctl --user start pinbuf-keeper.socket\", or set PINBUF_KEEPER",
			path);
	case EACCES:
		return pb_fail(
			EACCES,
			"this user may not reach the keeper at %s; ask its owner for write access to the socket",
			path);
	case EAGAIN:
		return time_out(connection);
	case EMFILE:
		return pb_fail(EMFILE, "cannot make a socket: %m; close some, or raise ulimit -n");
	default:
		return pb_fail(
			errno,
			"cannot talk to the keeper at %s: %m; check PINBUF_KEEPER, and try again",
			path);
	}
}

int pb_connection_check(struct pb_connection *connection, int err)
{
	if (err != -EPIPE && err != -ECONNRESET)
		return err;
	connection->lost = true;
	return pb_fail(
		ECONNRESET,
		"the keeper at %s keeps hanging up; see whether it is being killed, or has too many connections",
		connection->address.sun_path);
}

static bool goes_on(const struct pb_connection *connection)
{
	return errno == EINTR &&
	       (connection->answered || !(connection->opts->flags & PINBUF_KEEP_INTERRUPTIBLE));
}

/* A keeper that has stopped fills its backlog, and then connect() waits. */
static int limit_connect(const struct pb_connection *connection)
{
	struct timespec limit = pb_timespec(connection->opts->timeout_ns);
	struct timeval value = { limit.tv_sec, pb_max((size_t)limit.tv_nsec / 1000, 1) };

	if (connection->opts->timeout_ns <= 0)
		return 0;
	return setsockopt(connection->socket, SOL_SOCKET, SO_SNDTIMEO, &value, sizeof(value));
}

int pb_connect(struct pb_connection *connection, const struct pinbuf_keep_opts *opts,
	       const struct pinbuf_keeper_message *request)
{
	struct sockaddr_un *address = &connection->address;
	int err;

	*connection = (struct pb_connection){ opts, { .sun_family = AF_UNIX }, .socket = -1 };
	err = find_path(opts->keeper, address->sun_path, sizeof(address->sun_path));
	if (err)
		return err;
	connection->socket = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	if (connection->socket < 0 || limit_connect(connection))
		return explain(connection);
	while (connect(connection->socket, (struct sockaddr *)address, sizeof(*address))) {
		if (!goes_on(connection))
			return explain(connection);
	}
	if (send(connection->socket, request, sizeof(*request), MSG_NOSIGNAL) < 0)
		return pb_connection_check(connection, explain(connection));
	return 0;
}

void pb_disconnect(struct pb_connection *connection)
{
	int saved = errno;

	if (connection->socket < 0)
		return;
	/* A child that was forked meanwhile has the socket too, and would keep a filler's turn. */
	shutdown(connection->socket, SHUT_RDWR);
	pb_close(connection->socket);
	errno = saved;
}

int pb_connection_wait(struct pb_connection *connection)
{
	int64_t deadline = pb_deadline_ns(connection->opts->timeout_ns ?: -1);
	struct pollfd wanted = { .fd = connection->socket, .events = POLLIN };

	for (;;) {
		int64_t left = deadline - pb_now_ns();
		int ready;

		if (left <= 0)
			return time_out(connection);
		ready = poll(&wanted, 1,
			     left / NS_PER_MS < INT_MAX ? (int)(left / NS_PER_MS) + 1 : INT_MAX);
		if (ready > 0)
			return 0;
		if (ready < 0 && !goes_on(connection))
			return explain(connection);
	}
}

int pb_connection_garbled(const struct pb_connection *connection)
{
	return pb_fail(EBADMSG, "what answers at %s is no keeper; check PINBUF_KEEPER",
		       connection->address.sun_path);
}

int pb_connection_read(struct pb_connection *connection, struct pinbuf_keeper_message *message)
{
	int err = pb_connection_wait(connection);
	ssize_t length;

	if (err)
		return err;
	connection->answered = true;
	memset(message, 0, sizeof(*message));
	length = recv(connection->socket, message, sizeof(*message), MSG_TRUNC);
	if (length <= 0)
		return pb_connection_check(connection, length ? explain(connection) : -EPIPE);
	if (message->magic != PINBUF_KEEPER_MAGIC || !message->version)
		return pb_connection_garbled(connection);
	if (message->version > PINBUF_KEEPER_VERSION)
		return pb_fail(
			EPROTONOSUPPORT,
			"the keeper speaks version %u, and this libpinbuf up to %d; upgrade it",
			message->version, PINBUF_KEEPER_VERSION);
	if (length != sizeof(*message) || message->error > PB_MAX_ERRNO ||
	    message->guarantee > PINBUF_PINNED)
		return pb_connection_garbled(connection);
	message->name[sizeof(message->name) - 1] = '\0';
	message->tag[sizeof(message->tag) - 1] = '\0';
	message->reason[sizeof(message->reason) - 1] = '\0';
	return 0;
}
