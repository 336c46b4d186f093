// SPDX-License-Identifier: MIT
/* What all subcommands share: options, messages and exit statuses. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "command.h"
#include "text.h"

const struct command *current_command;

static void print_name(void)
{
	fputs("pinbuf", stderr);
	if (current_command)
		fprintf(stderr, " %s", current_command->name);
}

__attribute__((format(printf, 2, 0))) static void print_message(const char *label,
								const char *format, va_list args)
{
	char *message;

	if (vasprintf(&message, format, args) < 0)
		message = NULL;
	fflush(stdout);
	print_name();
	fprintf(stderr, ": %s", label);
	print_escaped(stderr, message ?: format);
	fputc('\n', stderr);
	free(message);
}

void warning(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_message("warning: ", format, args);
	va_end(args);
}

int failure(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_message("", format, args);
	va_end(args);
	return EXIT_FAILURE;
}

int usage_error(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	print_message("", format, args);
	va_end(args);
	fputs("Try '", stderr);
	print_name();
	fputs(" --help'.\n", stderr);
	return EXIT_USAGE;
}

int next_option(int argc, char **argv, const struct option *options)
{
	const struct command *command = current_command;
	int option = getopt_long(argc, argv, command->wraps_command ? "+:h" : ":h", options, NULL);
	const char *argument = argv[optind - 1];

	if (option == 'h' || (option == '?' && !strcmp(argument, "--help"))) {
		printf("usage: pinbuf %s %s\n\n%s", command->name, command->arguments,
		       command->help);
		exit(fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS);
	}
	if (option == ':')
		exit(usage_error("%s needs a value", argument));
	if (option == '?' && optopt && strncmp(argument, "--", 2))
		exit(usage_error("unknown option '-%c'", optopt));
	if (option == '?')
		exit(usage_error("unknown option '%s'", argument));
	return option;
}

bool parse_json_option(int argc, char **argv)
{
	static const struct option options[] = { { "json", no_argument, NULL, 'j' }, {} };
	bool json = false;

	while (next_option(argc, argv, options) != -1)
		json = true;
	if (optind < argc)
		exit(usage_error("unexpected argument '%s'", argv[optind]));
	return json;
}
