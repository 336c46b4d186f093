// SPDX-License-Identifier: GPL-2.0
/* A keeper of the test's own. */
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <pinbuf/keeper_protocol.h>

#include "common/data.h"
#include "common/keeper.h"
#include "common/machine.h"

/* Not through the library, whose first use some tests want to watch. */
static bool answers(const struct sockaddr_un *address)
{
	struct pinbuf_keeper_message rubbish = { 0 };
	int probe = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	bool answered = !connect(probe, (const struct sockaddr *)address, sizeof(*address)) &&
			send(probe, &rubbish, sizeof(rubbish), MSG_NOSIGNAL) > 0 &&
			recv(probe, &rubbish, sizeof(rubbish), 0) > 0;

	close(probe);
	return answered;
}

/* The command lies beside the folder "selftests" of the build that this program belongs to. */
static void run_keeper(const char *option)
{
	char path[PATH_MAX] = "", *last = NULL;

	if (readlink("/proc/self/exe", path, sizeof(path) - 1) > 0) {
		for (char *at = path; (at = strstr(at, "/selftests/")); at++)
			last = at;
	}
	if (!last)
		return;
	memcpy(last, "/pinbuf", sizeof("/pinbuf"));
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	/* Its log would drown the results, but a sanitizer's report must come through. */
	if (TEST_SANITIZED || freopen("/dev/null", "w", stderr))
		execl(path, "pinbuf", "keep", option, NULL);
}

pid_t test_start_keeper(const char *option)
{
	static struct sockaddr_un address = { .sun_family = AF_UNIX };
	pid_t keeper;

	if (!address.sun_path[0]) {
		snprintf(address.sun_path, sizeof(address.sun_path), "%s%d", test_path("k"),
			 getpid());
		setenv("PINBUF_KEEPER", address.sun_path, 1);
	}
	keeper = fork();
	if (!keeper) {
		run_keeper(option);
		_exit(127);
	}
	while (!answers(&address)) {
		if (keeper < 0 || waitpid(keeper, NULL, WNOHANG))
			return -1;
		usleep(1000);
	}
	return keeper;
}
