/* SPDX-License-Identifier: MIT */
/* The CRC-32 of zlib, gzip and PNG. */
#ifndef TOOLS_PINBUF_CRC32_H
#define TOOLS_PINBUF_CRC32_H

#include <stddef.h>
#include <stdint.h>

/* Start with @crc 0, and pass each result on to the next call. */
uint32_t crc32_update(uint32_t crc, const void *data, size_t size);

#endif
