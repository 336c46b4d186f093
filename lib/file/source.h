/* SPDX-License-Identifier: MIT */
/* A file that is open for loading: its name, its size and the ranges that lie within it. */
#ifndef PB_FILE_SOURCE_H
#define PB_FILE_SOURCE_H

#include <pinbuf/file.h>

#include "base/ref.h"
#include "file/cache.h"
#include "file/descriptor.h"
#include "file/failure.h"

struct pb_file {
	struct pb_ref ref;
	struct pb_descriptor *descriptor; /* NULL after pb_file_close() */
	char *name;
	bool sized;
	bool must_be_direct;
	uint64_t size; /* when it was opened; or else how far it has been spooled */
	bool must_not_change;
	uint64_t version; /* as in struct pinbuf_file_id */
	dev_t device;
	ino_t inode;
	struct pb_read_ahead ahead;
	/* After pb_file_open_bypass(): */
	struct pb_descriptor *bypass; /* with O_DIRECT, for what is not cached */
	struct pb_cache_probe probe;
	/* For a file of unknown size: its bytes from @spool_start on. */
	char *spool;
	uint64_t spool_start;
};

/*
 * Opens the file as @mode and @flags need it; @mode is not lazy. A @lasting source may outlive the
 * call, so it must have a size and shares a descriptor of the library's.
 */
struct pb_file *pb_file_open(struct pb_origin origin, enum pinbuf_file_mode mode, uint64_t flags,
			     bool lasting);

/* From now on what is not cached is read directly, unless anything is refused. */
void pb_file_open_bypass(struct pb_file *source);

static inline bool pb_file_is(const struct pb_file *source, const struct stat *stat)
{
	return source->device == stat->st_dev && source->inode == stat->st_ino;
}

static inline struct pb_file *pb_file_get(struct pb_file *source)
{
	pb_ref_get(&source->ref);
	return source;
}

/* Keeps errno. */
static inline void pb_file_put(struct pb_file *source)
{
	pb_ref_put(&source->ref);
}

/* Gives up the descriptors, and keeps what is known about the file. Keeps errno. */
void pb_file_close(struct pb_file *source);

/* Fails with -EIO if the file was opened by path, and has been written since against its flags. */
int pb_file_check_version(const struct pb_file *source);

#define pb_fail_changed(source)                                                                                     \
	pb_fail(EIO,                                                                                                \
		"%s changed while it was read; load it when nothing is writing it, or pass PINBUF_FILE_MAY_CHANGE", \
		(source)->name)

/* Whether the byte at @offset is to be read with O_DIRECT. */
bool pb_file_reads_directly(const struct pb_file *source, uint64_t offset);

int pb_file_size_now(const struct pb_file *source, uint64_t *size);

/* Fails with -EIO if the file now ends before @end. */
int pb_file_check_shrinkage(const struct pb_file *source, uint64_t end);

/* Checks a range against a file of @file_size bytes, and replaces PINBUF_TO_END in *@size. */
int pb_file_resolve(const struct pb_file *source, uint64_t file_size, uint64_t offset,
		    size_t *size);

#endif
