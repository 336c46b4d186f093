// SPDX-License-Identifier: MIT
/* pinbuf put, get and drop: one of the keeper's names, from the shell. */
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <pinbuf/pinbuf.h>

#include "../commands.h"
#include "../crc32.h"
#include "../json.h"
#include "../text.h"

/* After the options: exits unless exactly @count arguments are left. Returns them. */
static char **take_operands(int argc, char **argv, int count, const char *wanted)
{
	char **operands = argv + optind;

	if (argc - optind < count)
		exit(usage_error("%s needed", wanted));
	optind += count;
	refuse_operands(argc, argv);
	return operands;
}

static void warn_if_pageable(enum pinbuf_guarantee guarantee)
{
	if (guarantee == PINBUF_PAGEABLE)
		warning("the memory is pageable; load the module, or raise the keeper's ulimit -l");
}

/* Straight into a region that the keeper can have. The size of a file in /proc or /sys is a guess. */
static struct pinbuf *load_for_keeper(const char *path, const char *name)
{
	struct pinbuf_region_opts region = { sizeof(region), name,
					     .flags = PINBUF_REGION_SHAREABLE };
	struct pinbuf_load_opts unsized = { sizeof(unsized), .flags = PINBUF_FILE_PAGEABLE,
					    .unsized_limit = PINBUF_UNLIMITED };
	struct pinbuf_file_read whole = { 0 };
	struct pinbuf *buf;
	struct stat status;

	if (!strcmp(path, "-"))
		return pinbuf_load_fd(STDIN_FILENO, 0, PINBUF_TO_END, &unsized);
	if (stat(path, &status) || !S_ISREG(status.st_mode) || !status.st_size || !status.st_blocks)
		return pinbuf_load(path, 0, PINBUF_TO_END, &unsized);

	whole.size = (size_t)status.st_size;
	buf = pinbuf_new_region(whole.size, &region);
	if (!buf)
		return NULL;
	whole.data = pinbuf_data(buf);
	if (!pinbuf_read_into(path, &whole, 1, NULL))
		return buf;
	pinbuf_unref(buf);
	return NULL;
}

static int stop_at_once(const struct pinbuf_kept *kept, void *context)
{
	return 1;
}

static int put(int argc, char **argv)
{
	static const struct option options[] = {
		{ "tag", required_argument, NULL, 't' },
		{ "writable", no_argument, NULL, 'w' },
		{ "private", no_argument, NULL, 'p' },
		{ 0 },
	};
	struct pinbuf_kept kept = { .struct_size = sizeof(kept) };
	struct pinbuf_keep_opts opts = { sizeof(opts), .kept = &kept };
	struct pinbuf *buf = NULL;
	char **operands;
	int option, status = EXIT_SUCCESS;

	while ((option = next_option(argc, argv, options)) != -1) {
		if (option == 't')
			opts.tag = optarg;
		else
			opts.flags |= option == 'w' ? PINBUF_KEEP_WRITABLE : PINBUF_KEEP_PRIVATE;
	}
	operands = take_operands(argc, argv, 2, "a name and a file are");
	accept_any_memory();

	/* Learn that there is no keeper before a long read, not after it. */
	if (pinbuf_list_kept(stop_at_once, NULL, NULL) >= 0)
		buf = load_for_keeper(operands[1], operands[0]);
	if (!buf || pinbuf_publish(operands[0], buf, &opts))
		status = failure("%s", pinbuf_last_error());
	else
		warn_if_pageable(kept.guarantee);
	pinbuf_unref(buf);
	return status;
}

const struct command put_command = {
	.name = "put",
	.arguments = "NAME FILE [--tag TEXT] [--writable] [--private]",
	.summary = "give the bytes of a file to the keeper, under a name",
	.help = "Reads FILE, or standard input for '-', and publishes its bytes. An earlier buffer\n"
		"of that name is replaced, and stays with the processes that have attached it.\n"
		"\n"
		"  --tag TEXT  says which version of the contents this is\n"
		"  --writable  let those who attach it write to it\n"
		"  --private   keep it from other users\n",
	.run = put,
};

static void print_report(FILE *out, const struct pinbuf_kept *kept, uint32_t crc)
{
	fputs("name       ", out);
	print_escaped(out, kept->name);
	fprintf(out, "\nsize       %s (%" PRIu64 " bytes)\n", format_size(kept->size).text,
		kept->size);
	fprintf(out, "guarantee  %s\n", pinbuf_guarantee_name(kept->guarantee));
	fprintf(out, "crc32      %08" PRIx32 "\n", crc);
}

static void print_report_json(FILE *out, const struct pinbuf_kept *kept, uint32_t crc)
{
	struct json json = { .out = out };
	char digits[9];

	snprintf(digits, sizeof(digits), "%08" PRIx32, crc);
	json_begin_object(&json, NULL);
	json_string(&json, "name", kept->name);
	json_uint(&json, "size", kept->size);
	json_string(&json, "guarantee", pinbuf_guarantee_name(kept->guarantee));
	json_string(&json, "crc32", digits);
	json_end_object(&json);
}

static int show(struct pinbuf *buf, struct pinbuf_kept *kept, const char *output, bool json)
{
	bool to_stdout = is_standard_output(output);
	int err = 0;

	if (to_stdout)
		err = pinbuf_save_fd(STDOUT_FILENO, PINBUF_AT_POSITION, &buf, 1, NULL);
	else if (output)
		err = pinbuf_save(output, &buf, 1, NULL);
	if (err)
		return failure("%s", pinbuf_last_error());

	if (pinbuf_guarantee_of(buf) > kept->guarantee)
		kept->guarantee = pinbuf_guarantee_of(buf);
	warn_if_pageable(kept->guarantee);
	(json ? print_report_json :
		print_report)(to_stdout ? stderr : stdout, kept,
			      crc32_update(0, pinbuf_data(buf), pinbuf_size(buf)));
	return EXIT_SUCCESS;
}

static int say_who_fills(const struct pinbuf_kept *kept, void *context)
{
	warning("waiting for process %" PRIu64 " of user %" PRIu32 ", which is filling the name",
		kept->process, kept->owner);
	return 0;
}

static int64_t parse_timeout(const char *text)
{
	char *end;
	double seconds = strtod(text, &end);

	if (end == text || *end || !(seconds >= 0 && seconds < 1e9))
		exit(usage_error("--timeout is '%s'; give seconds, such as 30", text));
	return (int64_t)(seconds * 1e9) ?: 1;
}

static int get(int argc, char **argv)
{
	static const struct option options[] = {
		{ "output", required_argument, NULL, 'o' },
		{ "timeout", required_argument, NULL, 't' },
		{ "json", no_argument, NULL, 'j' },
		{ 0 },
	};
	struct pinbuf_kept kept = { .struct_size = sizeof(kept) };
	struct pinbuf_keep_opts opts = { sizeof(opts), .kept = &kept, .waiting = say_who_fills };
	const char *output = NULL;
	struct pinbuf *buf;
	bool json = false;
	int option, status;

	while ((option = next_option(argc, argv, options)) != -1) {
		if (option == 'o')
			output = optarg;
		else if (option == 't')
			opts.timeout_ns = parse_timeout(optarg);
		else
			json = true;
	}
	accept_any_memory();
	buf = pinbuf_attach(*take_operands(argc, argv, 1, "a name is"), &opts);
	status = buf ? show(buf, &kept, output, json) : failure("%s", pinbuf_last_error());
	pinbuf_unref(buf);
	return status;
}

const struct command get_command = {
	.name = "get",
	.arguments = "NAME [--output FILE] [--timeout SECS] [--json]",
	.summary = "attach one of the keeper's buffers, and say what it is",
	.help = "Prints the buffer's size, guarantee and CRC-32. It waits while the name is being\n"
		"filled, and says for whom.\n"
		"\n"
		"  --output FILE   write the bytes there, atomically; with '-' they go to standard\n"
		"                  output, and the report to standard error\n"
		"  --timeout SECS  wait no longer than this\n"
		"  --json          print the report as one JSON object\n",
	.run = get,
};

static int drop(int argc, char **argv)
{
	static const struct option options[] = { { 0 } };

	next_option(argc, argv, options);
	if (pinbuf_withdraw(*take_operands(argc, argv, 1, "a name is"), NULL))
		return failure("%s", pinbuf_last_error());
	return EXIT_SUCCESS;
}

const struct command drop_command = {
	.name = "drop",
	.arguments = "NAME",
	.summary = "have the keeper forget a name",
	.help = "Processes that have attached the buffer keep it. Its memory is freed after the last.\n",
	.run = drop,
};
