// SPDX-License-Identifier: MIT
/* What systemd offers a service: descriptors passed at the start, and a socket for notices. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "../array.h"
#include "systemd.h"

#define FIRST_PASSED 3

static long number_in(const char *variable)
{
	return strtol(getenv(variable) ?: "0", NULL, 10);
}

struct passed *systemd_passed(size_t *count)
{
	long total = number_in("LISTEN_PID") == getpid() ? number_in("LISTEN_FDS") : 0;
	char *names = getenv("LISTEN_FDNAMES");
	struct passed *passed = NULL;

	for (*count = 0; (long)*count < total; ++*count) {
		passed = grow_array(passed, *count, sizeof(*passed));
		passed[*count].fd = FIRST_PASSED + (int)*count;
		passed[*count].name = strsep(&names, ":") ?: "";
	}
	return passed;
}

bool systemd_listens(void)
{
	const char *path = getenv("NOTIFY_SOCKET");

	return path && *path;
}

static int send_notice(int sender, char *text, int fd)
{
	const char *path = getenv("NOTIFY_SOCKET") ?: "";
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fd))] = "";
	struct cmsghdr *rights = (struct cmsghdr *)control;
	struct iovec bytes = { text, strlen(text) };
	size_t length = strnlen(path, sizeof(address.sun_path));
	struct msghdr header = {
		.msg_name = &address,
		.msg_namelen = offsetof(struct sockaddr_un, sun_path) + length,
		.msg_iov = &bytes,
		.msg_iovlen = 1,
		.msg_control = control,
		.msg_controllen = fd < 0 ? 0 : sizeof(control),
	};

	memcpy(address.sun_path, path, length);
	if (*path == '@')
		address.sun_path[0] = '\0';
	rights->cmsg_level = SOL_SOCKET;
	rights->cmsg_type = SCM_RIGHTS;
	rights->cmsg_len = CMSG_LEN(sizeof(fd));
	memcpy(CMSG_DATA(rights), &fd, sizeof(fd));
	return sendmsg(sender, &header, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

int systemd_notify(int fd, const char *format, ...)
{
	/* Opened before there are threads, and kept, so that a removal needs no free descriptor. */
	static int sender = -1;
	char text[128];
	va_list args;

	if (!systemd_listens())
		return 0;
	if (sender < 0)
		sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	return send_notice(sender, text, fd);
}
