/* SPDX-License-Identifier: MIT */
/* Telling files, and the versions of a file, apart. */
#ifndef PB_FILE_IDENTITY_H
#define PB_FILE_IDENTITY_H

#include <sys/stat.h>

#include <pinbuf/file.h>

/* fstat() that asks a network's or FUSE's server, not a cache. It sets errno, but no message. */
int pb_stat(int fd, struct stat *stat);

/* As in struct pinbuf_file_id. */
uint64_t pb_version_of(const struct stat *stat);

/* Outwaits a write that is under way: that has set the file's times already, but not its bytes. */
void pb_await_writer(int fd, const struct stat *stat);

#endif
