// SPDX-License-Identifier: MIT
/* What all subcommands share: options, messages and exit statuses. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <pinbuf/settings.h>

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

int flush_output(void)
{
	if (fflush(stdout) || ferror(stdout))
		return failure("cannot write the output: %m");
	return EXIT_SUCCESS;
}

bool is_standard_output(const char *path)
{
	struct stat named, ours;

	return path &&
	       (!strcmp(path, "-") ||
		(!stat(path, &named) && !fstat(STDOUT_FILENO, &ours) && !S_ISCHR(ours.st_mode) &&
		 named.st_dev == ours.st_dev && named.st_ino == ours.st_ino));
}

/* getopt_long() has passed the word at fault, unless it has stopped inside one such as "-watch". */
static const char *unknown_option(char **argv)
{
	const char *next = argv[optind];

	return optopt && next && next[0] == '-' && next[1] == optopt ? next : argv[optind - 1];
}

int next_option(int argc, char **argv, const struct option *options)
{
	const struct command *command = current_command;
	int option = getopt_long(argc, argv, command->wraps_command ? "+:h" : ":h", options, NULL);

	if (option == 'h' || (option == '?' && !strcmp(unknown_option(argv), "--help"))) {
		printf("usage: pinbuf %s %s\n\n%s", command->name, command->arguments,
		       command->help);
		exit(flush_output());
	}
	if (option == ':')
		exit(usage_error("%s needs a value", argv[optind - 1]));
	if (option == '?')
		exit(usage_error("unknown option '%s'", unknown_option(argv)));
	return option;
}

void refuse_operands(int argc, char **argv)
{
	if (optind < argc)
		exit(usage_error("unexpected argument '%s'", argv[optind]));
}

bool guarantee_is_required(void)
{
	const char *required = getenv("PINBUF_REQUIRE");

	return required && *required;
}

void accept_any_memory(void)
{
	if (!guarantee_is_required())
		pinbuf_set_require(PINBUF_PAGEABLE);
}
