// SPDX-License-Identifier: MIT
/* The pinbuf command: picks a subcommand and runs it. */
#include <stdio.h>
#include <string.h>

#include <pinbuf/pinbuf.h>

#include "commands.h"

static const struct command *const commands[] = {
	&load_command, &doctor_command, &verify_command, &list_command, &run_command, &keep_command,
	&put_command,  &get_command,	&drop_command,	 &kept_command, NULL,
};

static void print_usage(FILE *out)
{
	fputs("usage: pinbuf COMMAND [ARGUMENT]...\n"
	      "       pinbuf --help | --version\n\n",
	      out);
	for (const struct command *const *command = commands; *command; command++)
		fprintf(out, "  %-8s %s\n", (*command)->name, (*command)->summary);
	fputs("\nEach command has --help. Exit status: 0, 1 for a failure, 2 for wrong usage.\n",
	      out);
}

static int dispatch(int argc, char **argv)
{
	if (!strcmp(argv[0], "--help") || !strcmp(argv[0], "-h") || !strcmp(argv[0], "help")) {
		print_usage(stdout);
		return EXIT_SUCCESS;
	}
	if (!strcmp(argv[0], "--version")) {
		printf("pinbuf %s\n", PINBUF_VERSION);
		return EXIT_SUCCESS;
	}
	for (const struct command *const *command = commands; *command; command++) {
		if (!strcmp(argv[0], (*command)->name)) {
			current_command = *command;
			return current_command->run(argc, argv);
		}
	}
	return usage_error("unknown command '%s'", argv[0]);
}

int main(int argc, char **argv)
{
	if (argc < 2) {
		print_usage(stderr);
		return EXIT_USAGE;
	}
	return dispatch(argc - 1, argv + 1) ?: flush_output();
}
