// SPDX-License-Identifier: GPL-2.0
/* Running the programs of tools/examples, and the commands that set their devices up. */
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/machine.h"
#include "example.h"

static void start(size_t memlock, const char *const *words)
{
	char path[PATH_MAX];
	int program;

	/* Opened first, as another user may have no way into the build directory. */
	snprintf(path, sizeof(path), "%s/examples/%s", getenv("PINBUF_TEST_BUILD") ?: "build",
		 words[0]);
	program = open(path, O_RDONLY | O_CLOEXEC);
	if (program >= 0 && (memlock == AS_IS || !test_become_user(memlock)))
		fexecve(program, (char *const *)words, environ);
	perror(path);
	_exit(127);
}

struct outcome run_example(size_t memlock, const char *name, const char *first, const char *second)
{
	int output = memfd_create("output", MFD_CLOEXEC);
	struct outcome outcome = { 0 };
	pid_t child = fork();

	if (!child) {
		dup2(output, STDOUT_FILENO);
		dup2(output, STDERR_FILENO);
		start(memlock, (const char *[]){ name, first, second, NULL });
	}
	outcome.status = test_wait(child);
	if (pread(output, outcome.text, sizeof(outcome.text) - 1, 0) > 0)
		fputs(outcome.text, stderr);
	close(output);
	return outcome;
}

int occurrences(const struct outcome *outcome, const char *part)
{
	int count = 0;

	for (const char *at = outcome->text; (at = strstr(at, part)); at++)
		count++;
	return count;
}

int shell(const char *format, ...)
{
	char command[1024];
	va_list arguments;
	pid_t child;

	va_start(arguments, format);
	vsnprintf(command, sizeof(command), format, arguments);
	va_end(arguments);
	child = fork();
	if (!child)
		_exit(execl("/bin/sh", "sh", "-ec", command, NULL));
	return test_wait(child);
}

int start_soft_roce(void)
{
	return shell("modprobe -a dummy crypto-crc32 ib_uverbs rdma_rxe;"
		     "ip link add pinbuf0 up type dummy;"
		     "ip address add 192.0.2.1/32 dev pinbuf0;"
		     "rdma link add pinbuf_rxe type rxe netdev pinbuf0");
}

int stop_soft_roce(void)
{
	return shell("rdma link delete pinbuf_rxe; ip link delete pinbuf0");
}
