/* SPDX-License-Identifier: MIT */
/* What a subcommand is, and what all of them share: options, messages and exit statuses. */
#ifndef TOOLS_PINBUF_COMMAND_H
#define TOOLS_PINBUF_COMMAND_H

#include <getopt.h>
#include <stdbool.h>
#include <stdlib.h>

#include <pinbuf/settings.h>

#define EXIT_USAGE 2

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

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

/* For commands whose only option is --json: whether it was given. Exits as next_option() does. */
bool parse_json_option(int argc, char **argv);

/* Each prints one escaped line on stderr, after the command's name. */
__attribute__((format(printf, 1, 2))) void warning(const char *format, ...);
__attribute__((format(printf, 1, 2))) int failure(const char *format, ...); /* EXIT_FAILURE */
__attribute__((format(printf, 1, 2))) int usage_error(const char *format, ...); /* EXIT_USAGE */

/* Takes pageable memory where there is no better, unless PINBUF_REQUIRE is set. */
static inline void accept_any_memory(void)
{
	const char *required = getenv("PINBUF_REQUIRE");

	if (!required || !*required)
		pinbuf_set_require(PINBUF_PAGEABLE);
}

#endif
