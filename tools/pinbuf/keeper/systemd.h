/* SPDX-License-Identifier: MIT */
/* What systemd offers a service: descriptors passed at the start, and a socket for notices. */
#ifndef TOOLS_PINBUF_KEEPER_SYSTEMD_H
#define TOOLS_PINBUF_KEEPER_SYSTEMD_H

#include <stdbool.h>
#include <stddef.h>

struct passed {
	int fd;
	const char *name;
};

/* The descriptors that were passed, in an array to free; see sd_listen_fds(3). Call it once. */
struct passed *systemd_passed(size_t *count);

bool systemd_listens(void);

/* Sends a notice, with @fd unless that is -1; see sd_notify(3). Returns 0 or -errno. */
__attribute__((format(printf, 2, 3))) int systemd_notify(int fd, const char *format, ...);

#endif
