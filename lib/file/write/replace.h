/* SPDX-License-Identifier: MIT */
/* Replacing a file atomically: a draft is written beside it, and then takes its name. */
#ifndef PB_FILE_REPLACE_H
#define PB_FILE_REPLACE_H

#include <sys/stat.h>

#include <pinbuf/save.h>

#include "file/entry.h"

struct pb_replacement {
	const char *path; /* as the caller gave it */
	const char *name; /* for messages */
	mode_t permissions; /* of a new file */
	int fd; /* what to write to */
	bool in_place; /* the file cannot be replaced, so @fd is the file itself */
	bool refused; /* the last error says that no draft can take this name */
	bool exists;
	struct stat old; /* if it exists */
	bool is_link; /* a symbolic link is what is replaced, so no old file exists */
	struct pb_entry entry;
	char draft[NAME_MAX + 1]; /* the name beside it of what we made; empty while it has none */
};

/* End the replacement whether this fails or not. */
int pb_replacement_begin(struct pb_replacement *replacement, const char *path, const char *name,
			 const struct pinbuf_save_opts *opts);
/* If it is not to be written in place, this comes first. */
int pb_replacement_open_draft(struct pb_replacement *replacement);
/* Otherwise, or after a draft has failed: makes the file itself, or empties it. */
int pb_replacement_open_in_place(struct pb_replacement *replacement);
int pb_replacement_commit(struct pb_replacement *replacement);

/* Removes a draft or a new file that was not committed. Keeps errno. */
void pb_replacement_end(struct pb_replacement *replacement);

#endif
