// SPDX-License-Identifier: MIT
/*
 * A program that gives itself a seccomp filter allows the system calls of libc's malloc(), and
 * may be killed for ours. So interception ends just before.
 */
#include <linux/seccomp.h>
#include <stdarg.h>
#include <sys/syscall.h>

#include "control.h"
#include "pinned.h"
#include "report.h"
#include "system.h"

static void before_filter(void)
{
	if (is_strict())
		return;
	report_early_end(
		"no more pinned memory from here on: the program is filtering its system calls; pass --strict if the filter allows ours");
	pinned_freeze();
}

/* A variadic call is passed on with the most arguments that it takes, which the ABIs allow. */
#define READ_ARGUMENTS(array, last)                                           \
	do {                                                                  \
		va_list args;                                                 \
		va_start(args, last);                                         \
		for (size_t i = 0; i < sizeof(array) / sizeof(*(array)); i++) \
			(array)[i] = va_arg(args, unsigned long);             \
		va_end(args);                                                 \
	} while (0)

/* Without a filter's address, the program is only asking what the kernel can do. */
static bool prctl_filters(int option, const unsigned long *arg)
{
	return option == PR_SET_SECCOMP && ((unsigned int)arg[0] == SECCOMP_MODE_STRICT || arg[1]);
}

static bool seccomp_filters(const unsigned long *arg)
{
	if ((unsigned int)arg[0] == SECCOMP_SET_MODE_STRICT)
		return !(unsigned int)arg[1];
	return (unsigned int)arg[0] == SECCOMP_SET_MODE_FILTER && arg[2];
}

EXPORT int prctl(int option, ...)
{
	unsigned long arg[4];

	READ_ARGUMENTS(arg, option);
	if (prctl_filters(option, arg))
		before_filter();
	return the_system()->prctl(option, arg[0], arg[1], arg[2], arg[3]);
}

EXPORT long syscall(long sysno, ...)
{
	unsigned long arg[6];

	READ_ARGUMENTS(arg, sysno);
	if (sysno == SYS_seccomp ? seccomp_filters(arg) :
				   sysno == SYS_prctl && prctl_filters((int)arg[0], arg + 1))
		before_filter();
	return the_system()->syscall(sysno, arg[0], arg[1], arg[2], arg[3], arg[4], arg[5]);
}
