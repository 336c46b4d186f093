/* SPDX-License-Identifier: MIT */
/* The pages of one mapping of a file, and the address space that is set aside after them. */
#ifndef PB_FILE_MAPPING_H
#define PB_FILE_MAPPING_H

#include "file/source.h"

/* Offsets and lengths are whole pages. */
struct pb_mapping {
	struct pb_file *source;
	uint64_t flags; /* of PB_MAP_FLAGS, and PINBUF_FILE_PIN */
	uint64_t offset;
	char *base;
	size_t length;
	size_t room; /* up to here, what the file does not cover is held by PROT_NONE */
	struct pb_region *region; /* holds the pages, and owns their addresses; may be NULL */
	struct pb_span *span; /* owns that, if hooks are to hear of it */
};

/* The pages that @size bytes at @offset in a page lie on. An empty map has one too, to grow from. */
static inline size_t pb_map_length(uint64_t offset, size_t size)
{
	return pb_align_up(pb_max(offset % pb_page_size() + size, 1), pb_page_size());
}

/* A mapping of @span that is yet to be opened. It borrows @source. */
struct pb_mapping pb_mapping_for(struct pb_file *source, struct pinbuf_file_range span,
				 const struct pinbuf_load_opts *opts);

/* Maps the file, and sets @base to @phase bytes past a multiple of @alignment. */
int pb_mapping_open(struct pb_mapping *mapping, size_t alignment, size_t phase);
void pb_mapping_close(struct pb_mapping *mapping);

/* Each does nothing if the mapping is that long, or that short, already. Neither moves it. */
int pb_mapping_extend(struct pb_mapping *mapping, size_t length);
void pb_mapping_retract(struct pb_mapping *mapping, size_t length);

/* Maps a range of a file, over whatever is at @address unless that is NULL. */
void *pb_map_pages(const struct pb_file *source, void *address, uint64_t offset, size_t length,
		   uint64_t flags);

#endif
