/* SPDX-License-Identifier: MIT */
/* What a subcommand is, and what all of them share: options, messages and exit statuses. */
#ifndef TOOLS_PINBUF_COMMAND_H
#define TOOLS_PINBUF_COMMAND_H

#include <getopt.h>
#include <stdbool.h>
#include <stdlib.h>

#define EXIT_USAGE 2

struct command {
	const char *name;
	const char *arguments; /* what follows the name in the usage line */
	const char *summary; /* one line, for the list of commands */
	const char *help; /* the rest of --help: a paragraph, then the options */
	bool wraps_command; /* options end at the first other argument */
	int (*run)(int argc, char **argv); /* argv[0] is the name; returns the exit status */
};

/* The subcommand that is running, or NULL. */
extern const struct command *current_command;

/* getopt_long() for long options. It answers --help and bad options itself, and then exits. */
int next_option(int argc, char **argv, const struct option *options);

/* For commands that take only options, after the last: exits if other arguments are left. */
void refuse_operands(int argc, char **argv);

/* Each prints one escaped line on stderr, after the command's name. */
__attribute__((format(printf, 1, 2))) void warning(const char *format, ...);
__attribute__((format(printf, 1, 2))) int failure(const char *format, ...); /* EXIT_FAILURE */
__attribute__((format(printf, 1, 2))) int usage_error(const char *format, ...); /* EXIT_USAGE */

/* Returns the exit status: a failure, with its message, if some output could not be written. */
int flush_output(void);

/* Whether @path, which may be NULL, is "-" or another name for it, such as /dev/stdout. */
bool is_standard_output(const char *path);

/* Whether PINBUF_REQUIRE is set. */
bool guarantee_is_required(void);

/* Takes pageable memory where there is no better, unless a guarantee is required. */
void accept_any_memory(void);

#endif
