/* SPDX-License-Identifier: MIT */
/* The kind of buffer that maps a file, and its slices. */
#ifndef PB_FILE_MAP_H
#define PB_FILE_MAP_H

#include "file/map/mapping.h"
#include "file/read/manifest.h"

/*
 * Finds the one range to map for the pieces of one file, which are checked and at least one.
 * Fails if an offset does not suit @alignment.
 */
int pb_map_span(const struct pb_manifest *manifest, size_t alignment,
		struct pinbuf_file_range *span);

struct pinbuf *pb_map_new(struct pb_file *source, struct pinbuf_file_range span,
			  const struct pinbuf_load_opts *opts);

/* The same for a mapping that is open, which it takes over even on failure. */
struct pinbuf *pb_map_adopt(struct pb_mapping *mapping, struct pinbuf_file_range span);

/* If one of the next two fails, the caller drops the buffers made so far. */

/* Cuts @pieces from @map, which starts at @offset, and drops that. It may be NULL, with errno. */
int pb_map_cut(struct pinbuf *map, uint64_t offset, const struct pb_piece *pieces, size_t count,
	       struct pinbuf **bufs);
int pb_map_ranges(const struct pb_manifest *manifest, const struct pinbuf_load_opts *opts,
		  struct pinbuf **bufs);

/* The mapping behind a map or a slice of one; NULL for any other buffer, and for NULL. */
const struct pb_mapping *pb_mapping_of(const struct pinbuf *buf);

static inline uint64_t pb_mapping_offset_of(const struct pb_mapping *mapping, const void *ptr)
{
	return mapping->offset + (size_t)((const char *)ptr - mapping->base);
}

/* For a buffer that has a mapping. */
int pb_map_set_locked(struct pinbuf *buf, bool locked);

#endif
