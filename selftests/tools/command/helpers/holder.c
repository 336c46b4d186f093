// SPDX-License-Identifier: GPL-2.0
/* For the test of "pinbuf list": holds memory of each sort, and has a child, until its input ends. */
#include <err.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <pinbuf/pinbuf.h>

#include "common/data.h"
#include "common/machine.h"

static struct pinbuf *new_region(const char *name, size_t size, enum pinbuf_memory memory,
				 unsigned int flags, unsigned int node)
{
	struct pinbuf_region_opts opts = { sizeof(opts), name, memory, flags, .node = node };
	struct pinbuf *buf = pinbuf_new_region(size, &opts);

	if (!buf)
		errx(1, "%s", pinbuf_last_error());
	return buf;
}

static size_t huge_bytes(struct pinbuf *buf)
{
	size_t bytes;

	if (pinbuf_huge_bytes(pinbuf_data(buf), pinbuf_size(buf), &bytes))
		errx(1, "%s", pinbuf_last_error());
	return bytes;
}

int main(int argc, char **argv)
{
	static _Alignas(KiB(64)) char own[KiB(64)];
	unsigned int node = !access("/sys/devices/system/node/node1", F_OK);
	struct pinbuf *shared = new_region(argv[argc - 1], KiB(2176), PINBUF_MEMORY_SHARED,
					   PINBUF_REGION_NODE_PREFERRED, node);
	struct pinbuf *private = new_region("private", KiB(2112), PINBUF_MEMORY_PRIVATE,
					    PINBUF_REGION_NO_INHERIT, 0);
	struct pinbuf *closed = new_region("descriptor", KiB(128), PINBUF_MEMORY_SHARED,
					   PINBUF_REGION_SHAREABLE, 0);
	pid_t child;

	if (!pinbuf_slots_new(KiB(64), 4, NULL) || pinbuf_share_fd(closed, 0, NULL) < 0 ||
	    pinbuf_pin(own, sizeof(own)))
		errx(1, "%s", pinbuf_last_error());
	pinbuf_unref(closed);
	prctl(PR_SET_NAME, "hold\033[2J");

	child = fork();
	if (child) {
		printf("{\"child\": %d, \"node\": %u, \"pool\": %zu, \"shared_huge\": %zu, \"private_huge\": %zu}\n",
		       child, node, KiB(256) + (size_t)getpagesize(), huge_bytes(shared),
		       huge_bytes(private));
		fflush(stdout);
	}
	while (getchar() != EOF)
		;
	return child ? test_wait(child) : 0;
}
