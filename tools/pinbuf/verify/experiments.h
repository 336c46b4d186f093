/* SPDX-License-Identifier: MIT */
/* The experiments of "pinbuf verify", and the memory that they are done to. */
#ifndef TOOLS_PINBUF_EXPERIMENTS_H
#define TOOLS_PINBUF_EXPERIMENTS_H

#include <limits.h>

#include <pinbuf/pinbuf.h>

#include "pages.h"

#define SAMPLES 34
#define EXPERIMENTS 4

struct subject {
	struct pinbuf *samples[SAMPLES];
	enum pinbuf_guarantee guarantee;
	struct pages ours, control;
	const char *directory;
};

enum answer {
	ANSWER_YES,
	ANSWER_NO,
	ANSWER_UNKNOWN
};

struct outcome {
	enum answer answer;
	char detail[PATH_MAX + 200];
};

struct experiment {
	const char *name;
	enum pinbuf_guarantee promised_from;
	void (*run)(const struct experiment *experiment, struct subject *subject,
		    struct outcome *outcome);
	/* For those that try to move pages: */
	locate_fn locate;
	bool (*provoke)(const struct pages *pages);
	const char *verb, *if_impossible, *if_control_stays;
};

extern const struct experiment experiments[EXPERIMENTS];

/* Returns an exit status. The subject must be freed either way. */
int prepare_subject(struct subject *subject);
void free_subject(struct subject *subject);

#endif
