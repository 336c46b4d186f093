// SPDX-License-Identifier: GPL-2.0
/* Wrappers around all that can fail for want of memory, descriptors or a sound disk. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "inject.h"

_Thread_local bool inject_spared;

static atomic_bool armed, fails_on;
static atomic_int countdown;
static _Atomic(const char *) victim;
static atomic_size_t mapped_bytes;
static _Atomic(void *) metadata[256];

void inject_arm(int nth, bool lasting)
{
	mapped_bytes = 0;
	countdown = nth;
	fails_on = lasting;
	armed = true;
}

void inject_disarm(void)
{
	armed = false;
}

const char *inject_victim(void)
{
	return victim;
}

size_t inject_mapped_bytes(void)
{
	return mapped_bytes;
}

static bool is_due(const char *name, int code)
{
	int left;

	if (!armed || inject_spared)
		return false;
	left = --countdown;
	if (left > 0 || (left < 0 && !fails_on))
		return false;
	if (!left)
		victim = name;
	errno = code;
	return true;
}

static bool swap_metadata(void *old, void *new)
{
	for (size_t i = 0; i < sizeof(metadata) / sizeof(*metadata); i++) {
		if (atomic_compare_exchange_strong(&metadata[i], &(void *){ old }, new))
			return true;
	}
	return false;
}

static void count_mapping(void *start, size_t size, int protection, int flags)
{
	/* Some metadata stays for good. Nothing else is writable, anonymous and not reserved. */
	bool is_metadata = protection && (flags & MAP_ANONYMOUS) && (flags & MAP_NORESERVE);

	if (start != MAP_FAILED && !(flags & MAP_FIXED) &&
	    !(is_metadata && swap_metadata(NULL, start)))
		mapped_bytes += size;
}

/* These two are refused only for a bad descriptor. */
static bool fcntl_can_fail(int command)
{
	return command != F_GETFL && command != F_GET_SEALS;
}

static bool syscall_can_fail(long number)
{
	switch (number) {
	case SYS_io_getevents:
	case SYS_io_setup:
	case SYS_io_submit:
	case SYS_io_uring_register:
	case SYS_io_uring_setup:
	case SYS_mbind:
	case SYS_membarrier:
	case SYS_mlock:
	case SYS_mlock2:
	case SYS_msync:
	case SYS_preadv2:
	case SYS_statx:
		return true;
	default:
		return false;
	}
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
WRAP(getcwd, char *, NULL, ENOMEM, (char *a, size_t b), a, b)
WRAP(vasprintf, int, -1, ENOMEM, (char **a, const char *b, va_list c), a, b, c)
WRAP_IF(__getdelim, !*a, ssize_t, -1, ENOMEM, (char **a, size_t *b, int c, FILE *d),
	a, b, c, d)
WRAP_IF(getline, !*a, ssize_t, -1, ENOMEM, (char **a, size_t *b, FILE *c), a, b, c)
WRAP(madvise, int, -1, ENOMEM, (void *a, size_t b, int c), a, b, c)
WRAP(mprotect, int, -1, ENOMEM, (void *a, size_t b, int c), a, b, c)
WRAP(mincore, int, -1, EAGAIN, (void *a, size_t b, unsigned char *c), a, b, c)
WRAP(msync, int, -1, ENOMEM, (void *a, size_t b, int c), a, b, c)
WRAP(posix_fadvise64, int, ENOMEM, ENOMEM, (int a, off_t b, off_t c, int d), a, b, c, d)
WRAP(open64, int, -1, EMFILE, (const char *a, int b, mode_t c), a, b, c)
WRAP(openat64, int, -1, EMFILE, (int a, const char *b, int c, mode_t d), a, b, c, d)
WRAP(fopen64, FILE *, NULL, EMFILE, (const char *a, const char *b), a, b)
WRAP(memfd_create, int, -1, EMFILE, (const char *a, unsigned int b), a, b)
WRAP(eventfd, int, -1, EMFILE, (unsigned int a, int b), a, b)
WRAP_IF(fcntl64, fcntl_can_fail(b), int, -1, EMFILE, (int a, int b, long c), a, b, c)
WRAP(ioctl, int, -1, ENOMEM, (int a, unsigned long b, void *c), a, b, c)
WRAP(fstat64, int, -1, ENOMEM, (int a, struct stat *b), a, b)
WRAP(stat64, int, -1, ENOMEM, (const char *a, struct stat *b), a, b)
WRAP(lstat64, int, -1, ENOMEM, (const char *a, struct stat *b), a, b)
WRAP(fstatat64, int, -1, ENOMEM, (int a, const char *b, struct stat *c, int d), a, b, c, d)
WRAP(fdopendir, DIR *, NULL, ENOMEM, (int a), a)
WRAP(readdir64, struct dirent *, NULL, EIO, (DIR *a), a)
WRAP(statx, int, -1, ENOMEM, (int a, const char *b, int c, unsigned int d, struct statx *e),
     a, b, c, d, e)
WRAP(fstatfs64, int, -1, ENOMEM, (int a, struct statfs *b), a, b)
WRAP(access, int, -1, ENOMEM, (const char *a, int b), a, b)
WRAP(faccessat, int, -1, ENOMEM, (int a, const char *b, int c, int d), a, b, c, d)
WRAP(readlink, ssize_t, -1, EIO, (const char *a, char *b, size_t c), a, b, c)
WRAP(readlinkat, ssize_t, -1, EIO, (int a, const char *b, char *c, size_t d), a, b, c, d)
WRAP(lseek64, off_t, -1, EIO, (int a, off_t b, int c), a, b, c)
WRAP(poll, int, -1, ENOMEM, (void *a, unsigned long b, int c), a, b, c)
WRAP(read, ssize_t, -1, EIO, (int a, void *b, size_t c), a, b, c)
WRAP(write, ssize_t, -1, ENOSPC, (int a, const void *b, size_t c), a, b, c)
WRAP(ftruncate64, int, -1, ENOSPC, (int a, off_t b), a, b)
WRAP(pread64, ssize_t, -1, EIO, (int a, void *b, size_t c, off_t d), a, b, c, d)
WRAP(preadv64, ssize_t, -1, EIO, (int a, const struct iovec *b, int c, off_t d), a, b, c, d)
WRAP(pwrite64, ssize_t, -1, ENOSPC, (int a, const void *b, size_t c, off_t d), a, b, c, d)
WRAP(linkat, int, -1, ENOSPC, (int a, const char *b, int c, const char *d, int e), a, b, c, d, e)
WRAP(renameat, int, -1, ENOSPC, (int a, const char *b, int c, const char *d), a, b, c, d)
WRAP(fchmod, int, -1, EIO, (int a, mode_t b), a, b)
WRAP(fchown, int, -1, EDQUOT, (int a, uid_t b, gid_t c), a, b, c)
WRAP(listxattr, ssize_t, -1, EIO, (const char *a, char *b, size_t c), a, b, c)
WRAP(getxattr, ssize_t, -1, EIO, (const char *a, const char *b, void *c, size_t d), a, b, c, d)
WRAP(fsetxattr, int, -1, ENOSPC, (int a, const char *b, const void *c, size_t d, int e),
     a, b, c, d, e)
WRAP(fremovexattr, int, -1, EIO, (int a, const char *b), a, b)
WRAP(fsync, int, -1, EIO, (int a), a)
WRAP(sendmsg, ssize_t, -1, ENOMEM, (int a, const struct msghdr *b, int c), a, b, c)
WRAP(recvmsg, ssize_t, -1, ENOMEM, (int a, struct msghdr *b, int c), a, b, c)
WRAP(getsockopt, int, -1, ENOMEM, (int a, int b, int c, void *d, socklen_t *e), a, b, c, d, e)
WRAP(setsockopt, int, -1, ENOMEM, (int a, int b, int c, const void *d, socklen_t e), a, b, c, d, e)
WRAP(socket, int, -1, EMFILE, (int a, int b, int c), a, b, c)
WRAP(connect, int, -1, ENOMEM, (int a, const void *b, socklen_t c), a, b, c)
WRAP(send, ssize_t, -1, ENOMEM, (int a, const void *b, size_t c, int d), a, b, c, d)
WRAP(recv, ssize_t, -1, ENOMEM, (int a, void *b, size_t c, int d), a, b, c, d)
WRAP(getrandom, ssize_t, -1, EAGAIN, (void *a, size_t b, unsigned int c), a, b, c)
WRAP(getrlimit64, int, -1, EPERM, (int a, struct rlimit *b), a, b)
WRAP(sched_getaffinity, int, -1, ENOMEM, (pid_t a, size_t b, cpu_set_t *c), a, b, c)
WRAP(sched_setaffinity, int, -1, ENOMEM, (pid_t a, size_t b, const cpu_set_t *c), a, b, c)
WRAP(pthread_key_create, int, EAGAIN, EAGAIN, (pthread_key_t *a, void (*b)(void *)), a, b)
WRAP(pthread_setspecific, int, ENOMEM, ENOMEM, (pthread_key_t a, const void *b), a, b)
WRAP(pthread_create, int, EAGAIN, EAGAIN,
     (pthread_t *a, const pthread_attr_t *b, void *(*c)(void *), void *d), a, b, c, d)
WRAP_IF(syscall, syscall_can_fail(a), long, -1, ENOMEM,
	(long a, long b, long c, long d, long e, long f, long g), a, b, c, d, e, f, g)
/* clang-format on */

int __wrap_asprintf(char **text, const char *format, ...)
{
	va_list arguments;
	int length;

	va_start(arguments, format);
	length = __wrap_vasprintf(text, format, arguments);
	va_end(arguments);
	return length;
}

void *__real_mmap64(void *start, size_t size, int protection, int flags, int fd, off_t offset);
int __real_munmap(void *start, size_t size);

void *__wrap_mmap64(void *start, size_t size, int protection, int flags, int fd, off_t offset)
{
	if (is_due("mmap64", ENOMEM))
		return MAP_FAILED;
	start = __real_mmap64(start, size, protection, flags, fd, offset);
	count_mapping(start, size, protection, flags);
	return start;
}

/* Only counted. */
int __wrap_munmap(void *start, size_t size)
{
	if (!swap_metadata(start, NULL))
		mapped_bytes -= size;
	return __real_munmap(start, size);
}
/* NOLINTEND */
