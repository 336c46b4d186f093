/* SPDX-License-Identifier: MIT */
/* A range of sizes as people type it. The library and "pinbuf run" both read it. */
#ifndef TOOLS_PRELOAD_RANGE_H
#define TOOLS_PRELOAD_RANGE_H

#include <stdint.h>

#define RANGE_VARIABLE "PINBUF_PRELOAD_RANGE"
#define STATS_VARIABLE "PINBUF_PRELOAD_STATS"
#define STRICT_VARIABLE "PINBUF_PRELOAD_STRICT"
#define SWITCH_VARIABLE "PINBUF_PRELOAD"

struct size_range {
	uint64_t low, high;
};

/* Reads LOW:HIGH, where either may be left out. Returns NULL, or what is wrong with @text. */
const char *parse_size_range(const char *text, struct size_range *range);

#endif
