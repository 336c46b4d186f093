/* SPDX-License-Identifier: MIT */
/*
 * What musl, or a glibc before 2.34, lacks. With those the build puts this before every source, so
 * the rest is written for today's glibc.
 */
#ifndef PB_BASE_LIBC_H
#define PB_BASE_LIBC_H

#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef TEMP_FAILURE_RETRY
#define TEMP_FAILURE_RETRY(call)                                    \
	({                                                          \
		long retried_;                                      \
		while ((retried_ = (call)) == -1 && errno == EINTR) \
			;                                           \
		retried_;                                           \
	})
#endif

#ifndef ACCESSPERMS
#define ACCESSPERMS 0777
#define DEFFILEMODE 0666
#endif

#ifndef S_BLKSIZE
#define S_BLKSIZE 512
#endif

#ifndef MADV_PAGEOUT
#define MADV_PAGEOUT 21
#endif

#ifndef F_SEAL_FUTURE_WRITE
#define F_SEAL_FUTURE_WRITE 0x0010
#endif

#ifndef SYS_io_uring_setup
#define SYS_io_uring_setup 425
#define SYS_io_uring_register 427
#endif

#ifndef SYS_close_range
#define SYS_close_range 436
#endif

#define gettid() ((pid_t)syscall(SYS_gettid))
#define close_range(first, last, flags) ((int)syscall(SYS_close_range, first, last, flags))
#define closefrom(first) ((void)close_range(first, ~0U, 0))

#endif
