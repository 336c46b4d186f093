/* SPDX-License-Identifier: MIT */
/* From a buffer to a descriptor and back. */
#ifndef PB_SHARE_DESCRIPTOR_H
#define PB_SHARE_DESCRIPTOR_H

#include <pinbuf/share.h>

#include "region/import.h"

/* The region around a buffer's first byte, which lasts as long as the buffer; or NULL. */
struct pb_region *pb_region_under(const struct pinbuf *buf);

/* Checks users' options, which may be NULL, and fills in the defaults. */
int pb_receive_opts_in(struct pinbuf_receive_opts *ours, const struct pinbuf_receive_opts *opts);

/* A slice of the imported region, on a mapping that is there already if one will do. */
struct pinbuf *pb_buffer_import(const struct pb_import *import, uint64_t offset, uint64_t size,
				const struct pinbuf_receive_opts *opts);

#endif
