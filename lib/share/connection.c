// SPDX-License-Identifier: MIT
/* Reaching the keeper, and reading its messages. */
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/lock.h"
#include "base/settings.h"
#include "share/connection.h"

#define SOCKET_NAME "pinbuf-keeper"
#define SYSTEM_PATH "/run/pinbuf/keeper"
#define NS_PER_MS 1000000
#define PATIENCE_NS (2 * NS_PER_SECOND)

_Static_assert(sizeof(struct pinbuf_keeper_message) == 1024, "the format is fixed");

/* The socket that the program or the environment names, or NULL. */
static const char *chosen_path(const struct pinbuf_keep_opts *opts)
{
	return opts && opts->keeper && *opts->keeper ? opts->keeper : pb_getenv("PINBUF_KEEPER");
}

static int find_path(const char *chosen, char *path, size_t size)
{
	const char *directory = pb_getenv("XDG_RUNTIME_DIR");
	int length;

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
	return find_path(chosen_path(NULL), path, path ? size : 0);
}

static int time_out(const struct pb_connection *connection)
{
	const struct pinbuf_kept *filler = &connection->filler;

	if (!connection->answered && filler->name[0])
		return pb_fail(
			ETIMEDOUT,
			"process %ju of user %u is still filling \"%s\"; allow longer, or end its turn with \"pinbuf drop\"",
			(uintmax_t)filler->process, filler->owner, filler->name);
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
			"this user may not reach the keeper at %s; ask its owner for write access to the socket, or start your own with \"pinbuf keep\"",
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

static bool reach(const struct pb_connection *connection, const struct sockaddr_un *address)
{
	while (connect(connection->socket, (const struct sockaddr *)address, sizeof(*address))) {
		if (!goes_on(connection))
			return false;
	}
	return true;
}

static bool nobody_listens(void)
{
	return errno == ENOENT || errno == ECONNREFUSED;
}

static bool reach_system(struct pb_connection *connection)
{
	static const struct sockaddr_un system = { AF_UNIX, SYSTEM_PATH };
	bool reached = reach(connection, &system);

	if (reached || !nobody_listens())
		connection->address = system;
	return reached;
}

static bool is_ours_alone(const char *path)
{
	struct stat status;

	return !stat(path, &status) && status.st_uid == geteuid() &&
	       !(status.st_mode & (S_IWGRP | S_IWOTH));
}

static int ask(struct pb_connection *connection, struct pinbuf_keeper_message request,
	       bool is_unasked)
{
	const char *path = connection->address.sun_path;

	/* A program whose own keeper happens to be down did not mean to deal with other users. */
	if (is_unasked && request.type >= PINBUF_KEEPER_FILL &&
	    request.type <= PINBUF_KEEPER_PUBLISH)
		request.flags |= PINBUF_KEEP_PRIVATE;
	if ((request.flags & PINBUF_KEEP_PRIVATE) && connection->lacks_privacy) {
		if (!is_ours_alone(path))
			return pb_fail(
				EPROTONOSUPPORT,
				"the keeper at %s is open to other users, and too old to keep a name from them; upgrade it, or start your own",
				path);
		request.flags &= ~(uint64_t)PINBUF_KEEP_PRIVATE;
	}
	connection->is_private = request.flags & PINBUF_KEEP_PRIVATE;
	if (send(connection->socket, &request, sizeof(request), MSG_NOSIGNAL) < 0)
		return pb_connection_check(connection, explain(connection));
	return 0;
}

/* "su" and "sudo -E" keep XDG_RUNTIME_DIR, and whoever runs a keeper has all its names. */
static int check_operator(const struct pb_connection *connection)
{
	struct ucred keeper;
	socklen_t size = sizeof(keeper);

	if (getsockopt(connection->socket, SOL_SOCKET, SO_PEERCRED, &keeper, &size))
		return explain(connection);
	if (!keeper.uid || keeper.uid == geteuid())
		return 0;
	return pb_fail(
		EPERM,
		"user %u runs the keeper at %s, and could read or replace a private name; unset XDG_RUNTIME_DIR, or trust it by setting PINBUF_KEEPER",
		keeper.uid, connection->address.sun_path);
}

static int64_t next_deadline(const struct pinbuf_keep_opts *opts)
{
	return pb_deadline_ns(opts->timeout_ns ?: -1);
}

int pb_connect(struct pb_connection *connection, const struct pinbuf_keep_opts *opts,
	       const struct pinbuf_keeper_message *request)
{
	struct sockaddr_un *address = &connection->address;
	const char *chosen = chosen_path(opts);
	int err;

	*connection = (struct pb_connection){
		.opts = opts,
		.address.sun_family = AF_UNIX,
		.socket = -1,
		.lacks_privacy = connection->lacks_privacy,
		.deadline = next_deadline(opts),
		.tell_at = PB_FOREVER,
	};
	err = find_path(chosen, address->sun_path, sizeof(address->sun_path));
	if (err)
		return err;
	connection->socket = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	if (connection->socket < 0 || limit_connect(connection))
		return explain(connection);
	if (reach(connection, address)) {
		if (!chosen && (request->flags & PINBUF_KEEP_PRIVATE))
			err = check_operator(connection);
		return err ?: ask(connection, *request, false);
	}
	if (!chosen && nobody_listens() && reach_system(connection))
		return ask(connection, *request, true);
	return explain(connection);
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
	const struct pinbuf_keep_opts *opts = connection->opts;
	int64_t deadline = connection->answered ? next_deadline(opts) : connection->deadline;
	struct pollfd wanted = { .fd = connection->socket, .events = POLLIN };

	for (;;) {
		int64_t now = pb_now_ns();
		int64_t left =
			(connection->tell_at < deadline ? connection->tell_at : deadline) - now;
		int ready;

		if (now >= deadline)
			return time_out(connection);
		if (left <= 0) {
			connection->tell_at = PB_FOREVER;
			if (opts->waiting &&
			    opts->waiting(&connection->filler, opts->waiting_context))
				return pb_fail(ECANCELED, "its callback ended the wait for \"%s\"",
					       connection->filler.name);
			continue;
		}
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

static int read_message(struct pb_connection *connection, struct pinbuf_keeper_message *message)
{
	int err = pb_connection_wait(connection);
	ssize_t length;

	if (err)
		return err;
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

struct pinbuf_kept pb_kept_of(const struct pinbuf_keeper_message *entry)
{
	struct pinbuf_kept kept = {
		.struct_size = sizeof(kept),
		.size = entry->size,
		.age_ns = entry->age_ns,
		.flags = entry->flags,
		.guarantee = entry->guarantee,
		.owner = entry->owner,
		.process = entry->process,
	};

	memcpy(kept.name, entry->name, sizeof(kept.name));
	memcpy(kept.tag, entry->tag, sizeof(kept.tag));
	return kept;
}

int pb_connection_read(struct pb_connection *connection, struct pinbuf_keeper_message *message)
{
	int err;

	while (!(err = read_message(connection, message)) && message->type == PINBUF_KEEPER_WAIT) {
		connection->filler = pb_kept_of(message);
		connection->tell_at = pb_deadline_ns(PATIENCE_NS);
	}
	if (!err && message->error == EBADMSG && connection->is_private && !connection->answered)
		connection->lost = connection->lacks_privacy = true;
	connection->tell_at = PB_FOREVER;
	connection->answered = true;
	return err;
}
