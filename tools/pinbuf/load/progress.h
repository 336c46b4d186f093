/* SPDX-License-Identifier: MIT */
/* A progress bar on standard error, if that is a terminal. */
#ifndef TOOLS_PINBUF_PROGRESS_H
#define TOOLS_PINBUF_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

struct progress_bar {
	const char *label; /* NULL if there is no terminal */
	double drawn_at;
	int width; /* of the line on the screen; 0 if there is none */
};

/* Since any fixed moment. */
double seconds_now(void);

struct progress_bar progress_begin(const char *label);

/* A pinbuf_progress_fn, whose context is the bar. */
int progress_show(uint64_t done, uint64_t total, void *context);

/* Wipes the line. Keeps errno. */
void progress_end(struct progress_bar *bar);

#endif
