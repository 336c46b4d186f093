/* SPDX-License-Identifier: MIT */
/* The kind of buffer that is loaded at its first use. */
#ifndef PB_FILE_LAZY_H
#define PB_FILE_LAZY_H

#include "file/read/manifest.h"

/* For the pieces of one file, checked and at least one. On failure, the caller drops those made. */
int pb_lazy_ranges(const struct pb_manifest *manifest, const struct pinbuf_load_opts *opts,
		   struct pinbuf **bufs);

/* The file of a lazy buffer, and where it starts in it; NULL for any other buffer. */
struct pb_file *pb_lazy_source(const struct pinbuf *buf, uint64_t *offset);

/* The same, but NULL too once the bytes are in memory, where they may have been changed. */
struct pb_file *pb_lazy_unread_source(const struct pinbuf *buf, uint64_t *offset);

/* The file whose changes would show in @buf: that of a map, or of an unread lazy buffer. */
const struct pb_file *pb_file_behind(const struct pinbuf *buf);

/* The buffer that holds a lazy one's bytes, or NULL so far. Any other buffer is returned itself. */
struct pinbuf *pb_lazy_contents(const struct pinbuf *buf);

/* True for a lazy buffer that is a map, or will be one. */
bool pb_lazy_maps(const struct pinbuf *buf);

#endif
