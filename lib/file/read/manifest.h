/* SPDX-License-Identifier: MIT */
/* Our checked copy of the pieces that a load or a stream asks for, and the files that they lie in. */
#ifndef PB_FILE_MANIFEST_H
#define PB_FILE_MANIFEST_H

#include "file/read/read.h"
#include "file/source.h"
#include "file/tally.h"

struct pb_input {
	struct pb_origin origin; /* its path is our copy */
	struct pb_file *file; /* only the first few keep their descriptors */
	uint64_t which; /* of the others: the file of struct pinbuf_file_id */
	uint64_t start, end; /* of its pieces, but for those that go to the end of the file */
	uint64_t bytes; /* in those */
	bool to_end;
	bool bypass_cache; /* in auto mode, it does not fit there */
	bool read_ahead; /* much of it is wanted, and it is not cached */
	bool direct; /* most of it is likely to be read directly */
};

struct pb_piece {
	struct pb_read read;
	size_t alignment;
	uint32_t input;
	uint32_t index; /* in the caller's list */
};

enum pb_use {
	PB_USE_STREAM,
	PB_USE_COPY, /* all the pieces will be in memory at once */
	PB_USE_LATER, /* maps and lazy buffers, of which any part may be used */
};

/* The owner sets the first five, and zeroes the rest. */
struct pb_manifest {
	enum pinbuf_file_mode mode;
	uint64_t flags;
	uint64_t unsized_limit;
	bool lasting; /* as for pb_file_open() */
	enum pb_use use;
	struct pb_piece *pieces;
	size_t count;
	struct pb_input *inputs;
	size_t input_count, input_room;
};

/* Fill a manifest by one of these three. Like the next, each returns 0 or -errno. */
int pb_manifest_of_pieces(struct pb_manifest *manifest, const struct pinbuf_piece *pieces,
			  size_t count);
int pb_manifest_of_ranges(struct pb_manifest *manifest, struct pb_origin origin,
			  const struct pinbuf_file_range *ranges, size_t count);
int pb_manifest_of_reads(struct pb_manifest *manifest, struct pb_origin origin,
			 const struct pinbuf_file_read *reads, size_t count);

/*
 * Looks at every file, and reads those of unknown size. Afterwards each piece has its real size
 * and lies within its file, and @tally has its total.
 */
int pb_manifest_check(struct pb_manifest *manifest, struct pb_tally *tally);

/* Puts pieces in the order of their files and offsets. */
void pb_sort_pieces(struct pb_piece *pieces, size_t count);

/* A reference to the file of @piece, which is opened again if need be. For any thread. */
struct pb_file *pb_manifest_open(const struct pb_manifest *manifest, const struct pb_piece *piece);

/* What messages about all of it call it. */
const char *pb_manifest_name(const struct pb_manifest *manifest);

/* At any stage, and more than once. Keeps errno. */
void pb_manifest_destroy(struct pb_manifest *manifest);

#endif
