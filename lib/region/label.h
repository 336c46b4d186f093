/* SPDX-License-Identifier: MIT */
/* Labels, by which "pinbuf list" finds the fallback's anonymous memory. */
#ifndef PB_REGION_LABEL_H
#define PB_REGION_LABEL_H

#include <stddef.h>
#include <stdint.h>

/* @kind is "private" or "pin". Returns a keeper for pb_device_unpin(), or NULL, which is no error. */
void *pb_label(const char *kind, uintptr_t start, size_t size, const char *name);

#endif
