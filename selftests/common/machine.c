// SPDX-License-Identifier: GPL-2.0
/* What the machine offers a test, found without the library's help. */
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/machine.h"

#ifndef SYS_io_uring_setup
#define SYS_io_uring_setup 425
#endif

static bool variable_is(const char *name, const char *value)
{
	return !strcmp(getenv(name) ?: "", value);
}

bool test_has_device(void)
{
	int fd = open("/dev/pinbuf", O_RDWR | O_CLOEXEC);

	if (fd >= 0)
		close(fd);
	return fd >= 0;
}

bool test_uses_device(void)
{
	return !variable_is("PINBUF_BACKEND", "fallback") && !test_uses_uring() &&
	       test_has_device();
}

bool test_uses_uring(void)
{
	return variable_is("PINBUF_BACKEND", "uring");
}

bool test_has_uring(void)
{
	return syscall(SYS_io_uring_setup, 1, NULL) && errno == EFAULT;
}

enum pinbuf_guarantee test_guarantee(void)
{
	return test_uses_device() || test_uses_uring() ? PINBUF_PINNED : PINBUF_LOCKED;
}

/* Tried for real, since root in a container may lack the right. Sanitizers stub out mlock(). */
bool test_can_lock(size_t bytes)
{
	void *range = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	bool locked;

	if (range == MAP_FAILED)
		return false;
	locked = !syscall(SYS_mlock2, range, bytes, MLOCK_ONFAULT) ||
		 (errno == ENOSYS && !syscall(SYS_mlock, range, bytes));
	munmap(range, bytes);
	return locked;
}

bool test_may_change_system(void)
{
	return variable_is("PINBUF_TEST_SYSTEM", "1");
}

bool test_kernel_at_least(int major, int minor)
{
	struct utsname system;
	long running;
	char *end;

	uname(&system);
	running = strtol(system.release, &end, 10);
	return running != major ? running > major : strtol(end + 1, NULL, 10) >= minor;
}

bool test_is_slow(void)
{
	return TEST_SANITIZED || test_may_change_system();
}

bool test_on_debug_kernel(void)
{
	return variable_is("PINBUF_TEST_KERNEL", "debug");
}

int test_become_user(size_t memlock)
{
	const struct rlimit limit = { memlock, memlock };

	unsetenv("PINBUF_REQUIRE");
	if (setrlimit(RLIMIT_MEMLOCK, &limit))
		return -errno;
	if (geteuid())
		return 0;
	if (setgroups(0, NULL) || setgid(TEST_NOBODY) || setuid(TEST_NOBODY))
		return -errno;
	/* Otherwise /proc/self would stay root's. */
	return prctl(PR_SET_DUMPABLE, 1) ? -errno : 0;
}

int test_wait(pid_t child)
{
	int status;

	if (child < 0)
		return -ECHILD;
	if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
		return -errno;
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
