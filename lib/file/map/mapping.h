/* SPDX-License-Identifier: MIT */
/* The pages of one mapping of a file, and the address space that is set aside after them. */
#ifndef PB_FILE_MAPPING_H
#define PB_FILE_MAPPING_H

#include "file/source.h"

/* Offsets and lengths are whole pages. */
struct pb_mapping {
	struct pb_file *source;
	uint64_t flags; /* of PB_MAP_FLAGS */
	uint64_t offset;
	char *base;
	size_t length;
	size_t room; /* up to here, what the file does not cover is held by PROT_NONE */
};

/* Maps @length bytes as the other fields say, and sets @base. */
int pb_mapping_open(struct pb_mapping *mapping, size_t length, size_t alignment);
void pb_mapping_close(struct pb_mapping *mapping);

/* Each does nothing if the mapping is that long, or that short, already. Neither moves it. */
int pb_mapping_extend(struct pb_mapping *mapping, size_t length);
void pb_mapping_retract(struct pb_mapping *mapping, size_t length);

/* Maps a range of a file, over whatever is at @address unless that is NULL. */
void *pb_map_pages(const struct pb_file *source, void *address, uint64_t offset, size_t length,
		   uint64_t flags);

#endif
