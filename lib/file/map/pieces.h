/* SPDX-License-Identifier: MIT */
/* Loading pieces in place: as slices of maps that keep no descriptor, and may be pinned. */
#ifndef PB_FILE_MAP_PIECES_H
#define PB_FILE_MAP_PIECES_H

#include "file/read/manifest.h"

/*
 * Sorts the pieces that must be copied to the front, and returns how many those are. It gives each
 * that has no alignment that of the options.
 */
size_t pb_set_copies_apart(struct pb_manifest *manifest, const struct pinbuf_load_opts *opts);

/* Maps the pieces from @first on, and closes their files. On failure, the caller drops @bufs. */
int pb_map_pieces(const struct pb_manifest *manifest, size_t first,
		  const struct pinbuf_load_opts *opts, struct pb_tally *tally,
		  struct pinbuf **bufs);

#endif
