// SPDX-License-Identifier: GPL-2.0
/* Wrappers around all that can fail for want of memory, descriptors or a sound disk. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "inject.h"

static atomic_int countdown;
static _Atomic(const char *) victim;

void inject_arm(int nth)
{
	victim = NULL;
	countdown = nth;
}

const char *inject_disarm(void)
{
	countdown = 0;
	return victim;
}

static bool is_due(const char *name, int code)
{
	if (countdown <= 0 || atomic_fetch_sub(&countdown, 1) != 1)
		return false;
	victim = name;
	errno = code;
	return true;
}

/* A variadic call is wrapped with the most arguments that it takes, which the ABIs allow. */
#define WRAP_IF(name, can_fail, type, failure, code, parameters, ...)                              \
	type __real_##name parameters;                                                             \
	type __wrap_##name parameters;                                                             \
	type __wrap_##name parameters                                                              \
	{                                                                                          \
		return (can_fail) && is_due(#name, code) ? (failure) : __real_##name(__VA_ARGS__); \
	}
#define WRAP(name, ...) WRAP_IF(name, true, __VA_ARGS__)

/* clang-format off */
/* NOLINTBEGIN */
WRAP(malloc, void *, NULL, ENOMEM, (size_t a), a)
WRAP(calloc, void *, NULL, ENOMEM, (size_t a, size_t b), a, b)
WRAP(realloc, void *, NULL, ENOMEM, (void *a, size_t b), a, b)
WRAP(reallocarray, void *, NULL, ENOMEM, (void *a, size_t b, size_t c), a, b, c)
WRAP(aligned_alloc, void *, NULL, ENOMEM, (size_t a, size_t b), a, b)
WRAP(posix_memalign, int, ENOMEM, ENOMEM, (void **a, size_t b, size_t c), a, b, c)
WRAP(strdup, char *, NULL, ENOMEM, (const char *a), a)
WRAP(vasprintf, int, -1, ENOMEM, (char **a, const char *b, va_list c), a, b, c)
WRAP(mmap64, void *, MAP_FAILED, ENOMEM, (void *a, size_t b, int c, int d, int e, off_t f),
     a, b, c, d, e, f)
WRAP(madvise, int, -1, ENOMEM, (void *a, size_t b, int c), a, b, c)
WRAP(msync, int, -1, ENOMEM, (void *a, size_t b, int c), a, b, c)
WRAP(open64, int, -1, EMFILE, (const char *a, int b, mode_t c), a, b, c)
WRAP(openat64, int, -1, EMFILE, (int a, const char *b, int c, mode_t d), a, b, c, d)
WRAP(fopen64, FILE *, NULL, EMFILE, (const char *a, const char *b), a, b)
WRAP(memfd_create, int, -1, EMFILE, (const char *a, unsigned int b), a, b)
WRAP(eventfd, int, -1, EMFILE, (unsigned int a, int b), a, b)
WRAP_IF(fcntl64, b == F_DUPFD_CLOEXEC || b == F_ADD_SEALS, int, -1, EMFILE,
	(int a, int b, long c), a, b, c)
WRAP(ioctl, int, -1, ENOMEM, (int a, unsigned long b, void *c), a, b, c)
WRAP(fstat64, int, -1, ENOMEM, (int a, struct stat *b), a, b)
WRAP(ftruncate64, int, -1, ENOSPC, (int a, off_t b), a, b)
WRAP(pread64, ssize_t, -1, EIO, (int a, void *b, size_t c, off_t d), a, b, c, d)
WRAP(preadv64, ssize_t, -1, EIO, (int a, const struct iovec *b, int c, off_t d), a, b, c, d)
WRAP(pwrite64, ssize_t, -1, ENOSPC, (int a, const void *b, size_t c, off_t d), a, b, c, d)
WRAP(linkat, int, -1, ENOSPC, (int a, const char *b, int c, const char *d, int e), a, b, c, d, e)
WRAP(renameat, int, -1, ENOSPC, (int a, const char *b, int c, const char *d), a, b, c, d)
WRAP(fchmod, int, -1, EIO, (int a, mode_t b), a, b)
WRAP(fsync, int, -1, EIO, (int a), a)
WRAP(sendmsg, ssize_t, -1, ENOMEM, (int a, const struct msghdr *b, int c), a, b, c)
WRAP(recvmsg, ssize_t, -1, ENOMEM, (int a, struct msghdr *b, int c), a, b, c)
WRAP(pthread_create, int, EAGAIN, EAGAIN,
     (pthread_t *a, const pthread_attr_t *b, void *(*c)(void *), void *d), a, b, c, d)
WRAP_IF(syscall, a == SYS_mlock || a == SYS_mlock2 || a == SYS_membarrier, long, -1, ENOMEM,
	(long a, long b, long c, long d, long e, long f, long g), a, b, c, d, e, f, g)
/* NOLINTEND */
/* clang-format on */
