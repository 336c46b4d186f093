/* SPDX-License-Identifier: GPL-2.0 */
/* What the tests of the keeper have in common. Include common/library.h first. */
#ifndef SELFTESTS_LIB_SHARE_KEEPING_H
#define SELFTESTS_LIB_SHARE_KEEPING_H

#include <dirent.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <pinbuf/keeper_protocol.h>

#include "common/keeper.h"

#undef CHECK
#include "peers.h"

#define KEEP(...) OPTS(pinbuf_keep_opts, __VA_ARGS__)
#define FILL(bytes, filler) .size = (bytes), .fill = fill_pattern, .context = (filler)

struct filler {
	uint64_t start; /* of the pattern */
	int socket; /* unless 0: halfway it sends a number there, and waits for its result */
	int calls;
};

static inline int fill_pattern(struct pinbuf *buf, void *context)
{
	struct filler *filler = context;

	filler->calls++;
	CHECK(is_zero(pinbuf_data(buf), pinbuf_size(buf)));
	test_fill(pinbuf_data(buf), pinbuf_size(buf) / 2, filler->start);
	if (filler->socket) {
		int64_t result;

		send_number(filler->socket, 0);
		result = receive_number(filler->socket);
		if (result)
			return (int)result;
	}
	test_fill(pinbuf_data(buf), pinbuf_size(buf), filler->start);
	return 0;
}

static inline bool holds(struct pinbuf *buf, size_t size, uint64_t start)
{
	return buf && pinbuf_size(buf) == size && is_intact(pinbuf_data(buf), size, start);
}

static inline void end_process(pid_t pid)
{
	CHECK(pid > 0 && !kill(pid, SIGKILL));
	test_wait(pid);
}

/* One that other users can reach. */
static inline pid_t start_open_keeper(void)
{
	CHECK(!chmod(test_path("."), 0711));
	return test_start_keeper("--permissions=666");
}

/* The rest speaks the protocol without the library. */

static inline int connect_to_keeper(void)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);

	CHECK(!pinbuf_keeper_path(address.sun_path, sizeof(address.sun_path)));
	CHECK(!connect(fd, (struct sockaddr *)&address, sizeof(address)));
	return fd;
}

static inline struct pinbuf_keeper_message request_for(uint32_t type, const char *name)
{
	struct pinbuf_keeper_message request = { .magic = PINBUF_KEEPER_MAGIC,
						 .version = PINBUF_KEEPER_VERSION,
						 .type = type };

	snprintf(request.name, sizeof(request.name), "%s", name);
	return request;
}

static inline int ask(uint32_t type, const char *name)
{
	struct pinbuf_keeper_message request = request_for(type, name);
	int fd = connect_to_keeper();

	CHECK(send(fd, &request, sizeof(request), MSG_NOSIGNAL) > 0);
	return fd;
}

static inline struct pinbuf_keeper_message hear(int fd)
{
	struct pinbuf_keeper_message answer;

	CHECK(recv(fd, &answer, sizeof(answer), 0) == sizeof(answer));
	return answer;
}

/* Of the directory /proc/PID/@what. */
static inline int count_in_proc(pid_t pid, const char *what)
{
	char path[64];
	DIR *directory;
	int count = 0;

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, what);
	directory = opendir(path);
	CHECK(directory);
	for (struct dirent *entry; (entry = readdir(directory));)
		count += entry->d_name[0] != '.';
	closedir(directory);
	return count;
}

/* The keeper closes a connection a moment after its client has gone. */
static inline bool descriptors_fall_to(pid_t keeper, int count)
{
	for (int i = 0; i < 6000; i++) {
		if (count_in_proc(keeper, "fd") <= count)
			return true;
		usleep(5000);
	}
	return false;
}

#endif
