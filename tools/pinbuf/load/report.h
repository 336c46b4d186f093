/* SPDX-License-Identifier: MIT */
/* What "pinbuf load" says about the buffers that it got. */
#ifndef TOOLS_PINBUF_LOAD_REPORT_H
#define TOOLS_PINBUF_LOAD_REPORT_H

#include <stdio.h>

#include <pinbuf/file.h>

struct load_report {
	char *const *files;
	size_t file_count;
	const char *mode;
	size_t ranges; /* in all files */
	double seconds;
	bool direct;
	/* From examine_buffers(). */
	uint64_t size;
	enum pinbuf_guarantee guarantee;
	double huge_share; /* not a number if /proc does not tell */
	uint32_t crc;
};

/* The buffers are loaded, and there are report->ranges of them. */
void examine_buffers(struct load_report *report, struct pinbuf *const *bufs);

void print_load_report(FILE *out, const struct load_report *report);
void print_load_report_json(FILE *out, const struct load_report *report);

#endif
