/* SPDX-License-Identifier: GPL-2.0 */
/* What the tests of files share. The macros need common/library.h too. */
#ifndef SELFTESTS_LIB_FILE_SUPPORT_FILES_H
#define SELFTESTS_LIB_FILE_SUPPORT_FILES_H

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <pinbuf/pinbuf.h>

#include "common/data.h"

#define LOAD(...) OPTS(pinbuf_load_opts, __VA_ARGS__)
#define SAVE(...) OPTS(pinbuf_save_opts, __VA_ARGS__)
#define STREAM(...) OPTS(pinbuf_stream_opts, __VA_ARGS__)

#define EXPECT_ERROR_SAYS(text) EXPECT_TRUE(error_says(text))

/* For a call that returns a pointer. */
#define EXPECT_NULL_WITH(code, call)          \
	do {                                  \
		const void *result_ = (call); \
		int errno_ = errno;           \
                                              \
		EXPECT_EQ(NULL, result_);     \
		EXPECT_EQ(code, errno_);      \
	} while (0)

#define NEED_DIRECT() NEED(takes_direct_reads(), "needs a filesystem with O_DIRECT")

#define NEED_PAGE_CACHE() NEED(drop_from_cache(test_file(1, 0), 0), "needs a filesystem on a disk")

/* Whether @buf is @size bytes of the pattern from @start on. It says what is wrong if not. */
bool holds_pattern(struct pinbuf *buf, uint64_t start, size_t size);
bool file_holds_pattern(const char *path, uint64_t start, size_t size);

/* The same as holds_pattern(), and drops the reference. */
bool consume_pattern(struct pinbuf *buf, uint64_t start, size_t size);

/* Writes the pattern at @offset in a file, so that it matches its position. */
bool write_pattern(const char *path, uint64_t offset, size_t size);

/* @size bytes of the pattern, and then a hole as large as the machine's memory and swap. */
const char *file_too_large_to_cache(size_t size);

bool takes_direct_reads(void);

/* Drops a file from the page cache, from byte @from on, and says whether that worked. */
bool drop_from_cache(const char *path, size_t from);
/* Of the first GiB. */
size_t cached_pages(const char *path);

/* The pages of a range that this process has entries for. */
size_t present_pages(const void *start, size_t size);

size_t open_descriptors(void);
size_t directory_entries(const char *path);
size_t live_blocks(void);
/* A line of /proc/self/status, in bytes. */
size_t status_bytes(const char *field);

/* Records the calls of record_progress(), which cancels once @cancel_at bytes are done. */
struct progress_log {
	uint64_t cancel_at;
	size_t calls;
	uint64_t first, done, total;
	bool fell, left_thread;
};

int record_progress(uint64_t done, uint64_t total, void *context);

#endif
