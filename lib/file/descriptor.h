/* SPDX-License-Identifier: MIT */
/* Open files: ours, the caller's, and those that long-lived buffers share. */
#ifndef PB_FILE_DESCRIPTOR_H
#define PB_FILE_DESCRIPTOR_H

#include <sys/stat.h>

#include "base/figures.h"
#include "base/list.h"

enum pb_descriptor_tenure {
	PB_DESCRIPTOR_OWN,
	PB_DESCRIPTOR_DUPLICATE, /* ours to close, but its flags are the caller's too */
	PB_DESCRIPTOR_BORROWED,
};

struct pb_descriptor {
	int fd;
	enum pb_descriptor_tenure tenure;
	atomic_bool direct; /* changes after the kernel's flag does */
	/* The rest is for sharing, under the table's lock. */
	struct pb_list link;
	size_t users;
	int purpose;
	struct stat stat;
};

/* open() that is close-on-exec and outlasts signals. It sets errno, but no message. */
int pb_open(const char *path, int flags);

/* Takes over @fd, which it closes on failure too, unless that is borrowed. */
struct pb_descriptor *pb_descriptor_new(int fd, enum pb_descriptor_tenure tenure);

/* Opens the file behind the caller's @fd anew if it can, and else duplicates @fd. */
struct pb_descriptor *pb_descriptor_reopen(int fd, int flags);

/* False if the filesystem refuses, or the flags are not ours to change. */
bool pb_descriptor_set_direct(struct pb_descriptor *descriptor, bool direct);

/* Asks the kernel about O_DIRECT, since a forked process shares the flag and may clear it. */
void pb_descriptor_refresh(struct pb_descriptor *descriptor);

/* After a direct transfer failed with errno: true if the cause may be O_DIRECT itself. */
bool pb_direct_was_refused(const struct pb_descriptor *descriptor, bool must_be_direct);

/* Offers @descriptor to those who want the same file for the same @purpose, in open() flags. */
void pb_descriptor_share(struct pb_descriptor *descriptor, const struct stat *stat, int purpose);
struct pb_descriptor *pb_descriptor_find(const struct stat *stat, int purpose);

/* Accepts NULL, and keeps errno. */
void pb_descriptor_put(struct pb_descriptor *descriptor);

#endif
