/* SPDX-License-Identifier: MIT */
/* Asking the kernel which reads of a file the page cache would serve. No call sets an error. */
#ifndef PB_FILE_CACHE_H
#define PB_FILE_CACHE_H

#include "base/lock.h"
#include "base/util.h"

/* Less than this is worth no look at the room, nor at what is cached. */
#define PB_LONG_LOAD (32 * PB_MIB)

struct pb_cache_probe {
	int fd;
	char *view; /* a mapping without access, for mincore(); NULL where that cannot tell */
	size_t view_size;
};

/* @fd is without O_DIRECT, and stays open until the probe is closed. */
void pb_cache_probe_open(struct pb_cache_probe *probe, int fd, uint64_t file_size);
void pb_cache_probe_close(struct pb_cache_probe *probe);

/* For an offset within the file. True too if there is no telling. */
bool pb_is_cached(const struct pb_cache_probe *probe, uint64_t offset);

/* Whether any of a few samples from @start to @end is not cached. */
bool pb_seems_cold(int fd, uint64_t start, uint64_t end, uint64_t file_size);

/*
 * Reading a header leaves a mark in the cache, from which the kernel would read all that follows in
 * small pages. So this drops what is cached at the start of a long range, if that is little.
 */
void pb_drop_header(int fd, uint64_t start, uint64_t end, uint64_t file_size);

/*
 * Reading a file into the cache in huge pages. That is several times as fast as the read-ahead of
 * read(), and a later map gets huge pages. Zeroes are one that does nothing.
 */
struct pb_read_ahead {
	char *view; /* of the whole file */
	size_t size;
	int fd;
	struct pb_lock lock; /* guards the rest, which pb_read_ahead_lead() sets */
	uint64_t next; /* the first huge page that may have the kernel's mark */
	uint64_t front; /* the disk has been asked for all before this */
	uint64_t end;
};

void pb_read_ahead_open(struct pb_read_ahead *ahead, int fd, uint64_t file_size);
void pb_read_ahead_close(struct pb_read_ahead *ahead);

/* All of this range is wanted, more or less in order, so the disk may work well ahead in it. */
void pb_read_ahead_lead(struct pb_read_ahead *ahead, uint64_t start, uint64_t end);

/* Comes before each read: asks for the huge pages that start in its range, and for the next ones. */
void pb_read_ahead(struct pb_read_ahead *ahead, uint64_t offset, size_t size);

/* Whether the filesystem would read some of the file through the cache in spite of O_DIRECT. */
bool pb_has_cached_extents(int fd);

#endif
