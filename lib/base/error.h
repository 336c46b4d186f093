/* SPDX-License-Identifier: MIT */
/* This thread's last error. Each message reads "cause; remedy". */
#ifndef PB_BASE_ERROR_H
#define PB_BASE_ERROR_H

#include <errno.h>

#include "base/util.h"

/* The kernel's largest error number, which bounds what a user's callback may return. */
#define PB_MAX_ERRNO 4095

/* Sets errno to @code and the message, in which %m is @code's text. */
__attribute__((__cold__)) pb_printf(2, 3) void pb_set_error(int code, const char *format, ...);

/* Never 0, in a way that the compiler and analysers can see. */
static inline int pb_errno(void)
{
	int err = -errno;

	return err < 0 ? err : -EIO;
}

/* "return pb_fail(EINVAL, ...)" in a call that returns int, pb_fail_null() for a pointer. */
#define pb_fail(...) (pb_set_error(__VA_ARGS__), pb_errno())
#define pb_fail_null(...) (pb_set_error(__VA_ARGS__), NULL)

/* For a miss that callers expect often: nothing is formatted, and @literal is not copied. */
int pb_fail_quickly(int code, const char *literal);

/* Reports that malloc() refused the library's own metadata. */
#define pb_fail_metadata()                                                             \
	(pb_fail_quickly(ENOMEM, "out of ordinary memory for pinbuf's metadata; "      \
				 "free some, or raise ulimit -v or vm.max_map_count"), \
	 -ENOMEM)

/* calloc() for the library's own metadata, with the error set on failure. */
void *pb_zalloc(size_t size);

/* close() for clean-up: it keeps errno, and is no cancellation point. */
void pb_close(int fd);

/* An error on its way to another thread, or kept safe while cleaning up. Starts as zeroes. */
struct pb_error {
	int code;
	char *text;
};

/* Copies errno and the message of the call that has just failed. */
void pb_error_save(struct pb_error *error);
/* Makes @error this thread's last, and returns -code. It stays valid. */
int pb_error_raise(const struct pb_error *error);
void pb_error_clear(struct pb_error *error);
/* Raises @error, and clears it. */
int pb_error_restore(struct pb_error *error);

#endif
