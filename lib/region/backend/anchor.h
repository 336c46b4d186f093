/* SPDX-License-Identifier: MIT */
/* An anchor is one inaccessible page that keeps a file open, in place of a descriptor. */
#ifndef PB_REGION_ANCHOR_H
#define PB_REGION_ANCHOR_H

#include <stddef.h>
#include <stdint.h>

/* Turns @fd into an anchor, which a forked child does not get. Closes @fd even if it fails. */
void *pb_anchor(int fd);
/* Accepts NULL. */
void pb_anchor_drop(void *anchor);

/*
 * An anchor whose name in /proc/PID/maps tells "pinbuf list" where some of our memory is.
 * @kind is "private", "pin" or "uring". Returns NULL if there can be none, which is no error.
 */
void *pb_label(const char *kind, uintptr_t start, size_t size, const char *name);

#endif
