/* SPDX-License-Identifier: MIT */
/* The words for what goes wrong with files. Each call returns -errno. */
#ifndef PB_FILE_FAILURE_H
#define PB_FILE_FAILURE_H

#include "base/error.h"

/* A file as the caller names it: by @path, unless @by_fd. */
struct pb_origin {
	const char *path;
	int fd;
	bool by_fd;
};

#define PB_BY_PATH(text) ((struct pb_origin){ .path = (text) })
#define PB_BY_FD(number) ((struct pb_origin){ .fd = (number), .by_fd = true })

/* What messages call the file, for free(). It fails for a path that is NULL. */
char *pb_origin_name(struct pb_origin origin);

/* For free(): @path as it stays right after a chdir(). It fails for a path that is NULL. */
char *pb_absolute_path(const char *path);

/* "cannot ACTION NAME: " and the cause and remedy of @code. */
void pb_set_file_error(int code, const char *action, const char *name);
#define pb_fail_file(code, action, name) (pb_set_file_error(code, action, name), pb_errno())

#define pb_fail_no_path() pb_fail(EINVAL, "the path is NULL; pass the name of a file")

#define pb_fail_not_direct(name)                                                                 \
	pb_fail(EOPNOTSUPP,                                                                      \
		"%s refuses O_DIRECT; use a file on a disk, or drop PINBUF_FILE_MUST_BE_DIRECT", \
		name)

#endif
