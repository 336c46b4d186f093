/* SPDX-License-Identifier: MIT */
/* Checking what callers pass. Each check returns 0 or -errno. */
#ifndef PB_FILE_OPTIONS_H
#define PB_FILE_OPTIONS_H

#include <pinbuf/file.h>

/* Copies @theirs, which may be NULL, to @ours, and checks it. */
int pb_load_opts(struct pinbuf_load_opts *ours, const struct pinbuf_load_opts *theirs);

/* The flags are among @known, and suit the mode. */
int pb_check_flags(enum pinbuf_file_mode mode, uint64_t flags, uint64_t known);

/* For calls that only read bytes: the mode is read, direct or auto, and the flags suit it. */
int pb_check_reading(enum pinbuf_file_mode mode, uint64_t flags);

int pb_check_direct_reads(size_t depth, size_t read_size);
int pb_check_alignment(size_t alignment);
int pb_check_range_list(const void *list, size_t count);

/* How the bytes will arrive, now or at the first use: any mode but lazy. */
static inline enum pinbuf_file_mode pb_final_mode(const struct pinbuf_load_opts *opts)
{
	return opts->mode == PINBUF_FILE_LAZY ? opts->lazy_mode : opts->mode;
}

/* The options for the memory that a load or a stream with these @flags reads into. */
static inline struct pinbuf_opts pb_memory_opts(size_t alignment, struct pinbuf_heap *heap,
						uint64_t flags)
{
	return (struct pinbuf_opts){
		.struct_size = sizeof(struct pinbuf_opts),
		.alignment = alignment,
		.heap = heap,
		.flags = flags & PINBUF_FILE_PAGEABLE ? PINBUF_NEW_PAGEABLE : 0,
	};
}

#define PB_MAP_FLAGS (PINBUF_FILE_MAP_PRIVATE | PINBUF_FILE_MAP_SHARED)
#define PB_READ_FLAGS (PINBUF_FILE_PAGEABLE | PINBUF_FILE_MUST_BE_DIRECT | PINBUF_FILE_MAY_CHANGE)

#endif
