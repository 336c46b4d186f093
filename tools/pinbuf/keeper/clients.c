// SPDX-License-Identifier: MIT
/*
 * Admitting clients, and giving each a thread.
 *
 * One thread for all would not do. A client can send a descriptor that blocks whoever looks at it
 * or closes it, such as a file on its own FUSE mount, and a large region is slow to lock and to free.
 */
#include <errno.h>
#include <linux/sockios.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

#include "clients.h"
#include "conversation.h"

#define MAX_CLIENTS 8192
#define MAX_USER_CLIENTS 2048
#define MAX_PROCESS_CLIENTS 1024
#define MAX_USER_SILENT 256
#define STACK_SIZE (256 << 10)
#define SHORTAGE_PAUSE_MS 10

struct client {
	struct client *older;
	bool silent; /* it has sent no request yet, and has not been shut out for that */
	struct request request;
};

/* Guards the list and each client's @silent. A silent client's socket is open. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct client *newest;

static void leave(struct client *client)
{
	struct client **link = &newest;

	pthread_mutex_lock(&lock);
	while (*link != client)
		link = &(*link)->older;
	*link = client->older;
	pthread_mutex_unlock(&lock);
	free(client);
}

/*
 * A descriptor that the client has not read counts against the keeper's RLIMIT_NOFILE, even after
 * a close. So the client counts against its user's limit for as long.
 */
static void wait_until_read(int socket)
{
	struct epoll_event event = { .events = EPOLLOUT | EPOLLET };
	int changes = epoll_create1(EPOLL_CLOEXEC), unread;

	if (changes < 0)
		return;
	/* The kernel wakes us just before it takes the last byte off the count. */
	if (!epoll_ctl(changes, EPOLL_CTL_ADD, socket, &event)) {
		while (!ioctl(socket, SIOCOUTQ, &unread) && unread > 1)
			epoll_wait(changes, &event, 1, -1);
	}
	close(changes);
}

static void *serve(void *argument)
{
	struct client *client = argument;
	struct request *request = &client->request;
	bool is_sound = request_read(request), was_shut_out;

	pthread_mutex_lock(&lock);
	was_shut_out = !client->silent;
	client->silent = false;
	pthread_mutex_unlock(&lock);

	if (!was_shut_out && is_sound)
		converse(request);
	else if (!was_shut_out)
		answer_send(request);
	if (request->was_sent_buffer)
		wait_until_read(request->socket);
	close(request->socket);
	leave(client);
	return NULL;
}

/* Makes room by shutting out the user's oldest silent client. The library would just call again. */
static bool admit(struct client *client, size_t most_silent)
{
	const struct ucred *peer = &client->request.peer;
	size_t all = 0, of_user = 0, of_process = 0, silent = 0;
	bool admitted;

	pthread_mutex_lock(&lock);
	for (struct client *other = newest; other; other = other->older) {
		all++;
		if (other->request.peer.uid != peer->uid)
			continue;
		of_user++;
		/* Those outside the keeper's PID namespace all have the ID 0. */
		of_process += peer->pid && other->request.peer.pid == peer->pid;
		if (other->silent && ++silent >= most_silent) {
			shutdown(other->request.socket, SHUT_RDWR);
			other->silent = false;
		}
	}
	admitted =
		all < MAX_CLIENTS && of_user < MAX_USER_CLIENTS && of_process < MAX_PROCESS_CLIENTS;
	if (admitted) {
		client->silent = true;
		client->older = newest;
		newest = client;
	}
	pthread_mutex_unlock(&lock);
	return admitted;
}

static bool start_client(int socket, const pthread_attr_t *attributes, size_t most_silent)
{
	struct client *client = calloc(1, sizeof(*client));
	socklen_t length = sizeof(client->request.peer);
	pthread_t thread;

	if (!client)
		return false;
	client->request.socket = socket;
	if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &client->request.peer, &length) ||
	    !admit(client, most_silent)) {
		free(client);
		return false;
	}
	if (!pthread_create(&thread, attributes, serve, client))
		return true;
	leave(client);
	return false;
}

static void mask_alarm(int how)
{
	sigset_t alarm;

	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	pthread_sigmask(how, &alarm, NULL);
}

static void do_nothing(int signal)
{
}

/* This closes what the client has sent too. A socket among that may linger, until a signal comes. */
static void turn_away(int socket)
{
	const struct itimerval soon = { { 0, 1000 }, { 0, 1000 } }, never = { 0 };

	mask_alarm(SIG_UNBLOCK);
	setitimer(ITIMER_REAL, &soon, NULL);
	close(socket);
	setitimer(ITIMER_REAL, &never, NULL);
	mask_alarm(SIG_BLOCK);
}

void serve_clients(int listener)
{
	struct pollfd wanted = { .fd = listener, .events = POLLIN };
	size_t most_silent = MAX_USER_SILENT;
	pthread_attr_t attributes;
	struct rlimit files;

	if (!getrlimit(RLIMIT_NOFILE, &files) && files.rlim_cur / 8 < most_silent)
		most_silent = files.rlim_cur / 8;
	signal(SIGALRM, do_nothing);
	mask_alarm(SIG_BLOCK);
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);

	for (;;) {
		int socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

		if (socket >= 0 && !start_client(socket, &attributes, most_silent))
			turn_away(socket);
		if (socket >= 0 || errno == EINTR || errno == ECONNABORTED)
			continue;
		if (errno == EAGAIN)
			poll(&wanted, 1, -1);
		else if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS)
			poll(NULL, 0, SHORTAGE_PAUSE_MS); /* no event tells of its end */
		else
			return;
	}
}
