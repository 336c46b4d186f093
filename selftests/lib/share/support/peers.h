/* SPDX-License-Identifier: GPL-2.0 */
/* Other processes to share with, and what tests of sharing have in common. */
#ifndef SELFTESTS_LIB_SHARE_PEERS_H
#define SELFTESTS_LIB_SHARE_PEERS_H

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include <pinbuf/pinbuf.h>

#define MILLISECONDS(count) ((int64_t)(count)*1000000)
/* For a wait that must end well before. */
#define PATIENCE MILLISECONDS(60000)

/* The assertion of a peer, whose exit status the test checks. */
#define CHECK(condition)                                           \
	do {                                                       \
		if (!(condition))                                  \
			peer_fail(__FILE__, __LINE__, #condition); \
	} while (0)

__attribute__((noreturn)) void peer_fail(const char *file, int line, const char *condition);

struct peer {
	pid_t pid;
	int socket;
};

/* Runs @run in a child, with the other end of a stream socket. It dies with its parent. */
struct peer peer_start(void (*run)(int socket, void *context), void *context);

/* Each returns as test_wait(). The first closes the socket, and lets the peer end by itself. */
int peer_finish(struct peer peer);
int peer_kill(struct peer peer);

void send_number(int socket, int64_t number);
/* INT64_MIN once the other end is closed. */
int64_t receive_number(int socket);

/* Returns once the process sleeps in a system call. */
void wait_until_asleep(pid_t pid);

/* A shareable buffer that holds the pattern from position 0. */
struct pinbuf *new_shareable(size_t size);

/* A memfd without holes. */
int new_memfd(size_t size, int seals);

size_t count_descriptors(void);

/* Whether the call that has just failed did so with @code, and a message that has @words. */
bool failed_with(int code, const char *words);

struct pinbuf_slots_info info_of(struct pinbuf_slots *pool);

/* What a hook has seen. If @refusal is set, attach returns it. */
struct sightings {
	int attached, detached, refusal;
	struct pinbuf_region_info last;
};

struct pinbuf_hook *watch_heap(struct pinbuf_heap *heap, struct sightings *seen, uint64_t flags);

#endif
