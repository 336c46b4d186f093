// SPDX-License-Identifier: MIT
/* pinbuf load: loads ranges of a file, says what it got, and can write the bytes out. */
#include <errno.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include <pinbuf/file.h>
#include <pinbuf/save.h>

#include "../array.h"
#include "../commands.h"
#include "report.h"
#include "progress.h"

static const char *const mode_names[] = {
	[PINBUF_FILE_READ] = "read",
	[PINBUF_FILE_DIRECT] = "direct",
	[PINBUF_FILE_MAP] = "map",
	[PINBUF_FILE_LAZY] = "lazy",
};

struct request {
	const char *file;
	struct pinbuf_file_range *ranges; /* with room for one an argument */
	size_t count;
	enum pinbuf_file_mode mode;
	uint64_t unsized_limit;
	const char *output;
	bool json;
};

static bool is_dash(const char *path)
{
	return path && !strcmp(path, "-");
}

static int parse_range(const char *text, struct pinbuf_file_range *range)
{
	const char *colon = strchr(text, ':');
	uint64_t size = PINBUF_TO_END;
	char *offset;
	int err;

	if (!colon)
		return usage_error("--range '%s' has no colon; write OFFSET:LENGTH", text);
	offset = strndup(text, (size_t)(colon - text));
	if (!offset)
		return failure("out of memory");
	err = pinbuf_parse_size(offset, "the offset of --range", &range->offset);
	free(offset);
	if (!err && colon[1 + strspn(colon + 1, " \t")])
		err = pinbuf_parse_size(colon + 1, "the length of --range", &size);
	range->size = size;
	return err ? usage_error("%s", pinbuf_last_error()) : EXIT_SUCCESS;
}

static int parse_mode(const char *text, enum pinbuf_file_mode *mode)
{
	for (size_t i = 0; i < ARRAY_SIZE(mode_names); i++) {
		if (!strcasecmp(text, mode_names[i])) {
			*mode = (enum pinbuf_file_mode)i;
			return EXIT_SUCCESS;
		}
	}
	return usage_error("--mode is '%s'; choose read, direct, map or lazy", text);
}

static int parse_limit(const char *text, uint64_t *limit)
{
	if (pinbuf_parse_size(text, "--unsized-limit", limit))
		return usage_error("%s", pinbuf_last_error());
	return *limit ? EXIT_SUCCESS : usage_error("--unsized-limit is 0; allow a byte at least");
}

static int parse_arguments(int argc, char **argv, struct request *request)
{
	static const struct option options[] = {
		{ "range", required_argument, NULL, 'r' },
		{ "mode", required_argument, NULL, 'm' },
		{ "output", required_argument, NULL, 'o' },
		{ "unsized-limit", required_argument, NULL, 'u' },
		{ "json", no_argument, NULL, 'j' },
		{ 0 },
	};
	int option, status = EXIT_SUCCESS;

	while (!status && (option = next_option(argc, argv, options)) != -1) {
		if (option == 'r')
			status = parse_range(optarg, &request->ranges[request->count++]);
		else if (option == 'm')
			status = parse_mode(optarg, &request->mode);
		else if (option == 'u')
			status = parse_limit(optarg, &request->unsized_limit);
		else if (option == 'o')
			request->output = optarg;
		else
			request->json = true;
	}
	if (status)
		return status;
	if (optind == argc)
		return usage_error("no file is named");
	if (optind + 1 < argc)
		return usage_error("'%s' is a second file; load one at a time", argv[optind + 1]);
	request->file = argv[optind];
	if (!request->count)
		request->ranges[request->count++] = (struct pinbuf_file_range){ 0, PINBUF_TO_END };
	return EXIT_SUCCESS;
}

static int fetch_all(struct pinbuf *const *bufs, size_t count, struct progress_bar *bar)
{
	uint64_t done = 0, total = 0;
	int err = 0;

	for (size_t i = 0; i < count; i++)
		total += pinbuf_size(bufs[i]);
	progress_show(0, total, bar);
	for (size_t i = 0; !err && i < count; i++) {
		err = pinbuf_fetch(bufs[i]);
		done += pinbuf_size(bufs[i]);
		progress_show(done, total, bar);
	}
	return err;
}

static int load(const struct request *request, struct pinbuf **bufs, struct load_report *report)
{
	struct pinbuf_file_report moved = { .struct_size = sizeof(moved) };
	struct progress_bar bar = progress_begin("loading");
	struct pinbuf_load_opts opts = {
		.struct_size = sizeof(opts),
		.mode = request->mode,
		.unsized_limit = request->unsized_limit,
		.progress = progress_show,
		.context = &bar,
		.report = &moved,
	};
	double start = seconds_now();
	int err;

	if (is_dash(request->file))
		err = pinbuf_load_ranges_fd(STDIN_FILENO, request->ranges, request->count, bufs,
					    &opts);
	else
		err = pinbuf_load_ranges(request->file, request->ranges, request->count, bufs,
					 &opts);
	if (!err && request->mode == PINBUF_FILE_LAZY)
		err = fetch_all(bufs, request->count, &bar);
	report->seconds = seconds_now() - start;
	progress_end(&bar);
	if (err)
		return failure("%s%s", pinbuf_last_error(),
			       err == -EFBIG ? " (here, with --unsized-limit)" : "");

	report->direct = moved.direct_bytes && !moved.buffered_bytes;
	if (request->mode == PINBUF_FILE_DIRECT && moved.buffered_bytes)
		warning("the file refuses O_DIRECT, so it was read through the page cache");
	return EXIT_SUCCESS;
}

static int write_out(const struct request *request, struct pinbuf *const *bufs, bool to_stdout)
{
	struct progress_bar bar = progress_begin("writing");
	struct pinbuf_save_opts opts = {
		.struct_size = sizeof(opts),
		.mode = request->mode == PINBUF_FILE_DIRECT ? PINBUF_FILE_DIRECT :
							      PINBUF_FILE_BUFFERED,
		.progress = progress_show,
		.context = &bar,
	};
	int err;

	/* The bytes may be on their way to the same terminal, so there is no bar then. */
	if (to_stdout)
		err = pinbuf_save_fd(STDOUT_FILENO, PINBUF_AT_POSITION, bufs, request->count, NULL);
	else
		err = pinbuf_save(request->output, bufs, request->count, &opts);
	progress_end(&bar);
	return err ? failure("%s", pinbuf_last_error()) : EXIT_SUCCESS;
}

static void warn_if_pageable(const struct request *request, const struct load_report *report)
{
	if (report->guarantee != PINBUF_PAGEABLE || !report->size)
		return;
	if (request->mode == PINBUF_FILE_MAP)
		warning("a map is pageable; the other modes load into pinned memory");
	else
		warning("the memory is pageable; 'pinbuf doctor' says how to get it pinned");
}

static int serve(const struct request *request, struct pinbuf **bufs)
{
	struct load_report report = {
		.file = request->file,
		.mode = mode_names[request->mode],
		.ranges = request->count,
	};
	bool to_stdout = is_standard_output(request->output);
	int status = load(request, bufs, &report);

	if (status)
		return status;
	examine_buffers(&report, bufs);
	warn_if_pageable(request, &report);
	if (request->output && write_out(request, bufs, to_stdout))
		return EXIT_FAILURE;
	if (request->json)
		print_load_report_json(to_stdout ? stderr : stdout, &report);
	else
		print_load_report(to_stdout ? stderr : stdout, &report);
	return EXIT_SUCCESS;
}

static int run(int argc, char **argv)
{
	struct request request = { .ranges = calloc((size_t)argc, sizeof(*request.ranges)) };
	struct pinbuf **bufs = calloc((size_t)argc, sizeof(struct pinbuf *));
	int status = request.ranges && bufs ? parse_arguments(argc, argv, &request) :
					      failure("out of memory");

	if (!status) {
		accept_any_memory();
		status = serve(&request, bufs);
	}
	for (size_t i = 0; bufs && i < request.count; i++)
		pinbuf_unref(bufs[i]);
	free(bufs);
	free(request.ranges);
	return status;
}

const struct command load_command = {
	.name = "load",
	.arguments =
		"FILE [--range OFFSET:LENGTH]... [--mode read|direct|map|lazy] [--output FILE] [--json]",
	.summary = "load a file into pinned memory, and say what it got",
	.help = "Loads FILE, or standard input for '-', and prints its size, guarantee, share of\n"
		"2 MiB pages, time, rate and CRC-32. Unless PINBUF_REQUIRE is set, it takes what\n"
		"memory it can get, and warns if that is pageable.\n"
		"\n"
		"  --range OFFSET:LENGTH  only these bytes, such as 4k:1.5g, or 4k: for the rest;\n"
		"                         several ranges are summed and written in the order given\n"
		"  --mode MODE            read (the default), direct (O_DIRECT), map (no copy) or\n"
		"                         lazy (each range is read when it is first used)\n"
		"  --output FILE          write the bytes there, atomically; with '-' they go to\n"
		"                         standard output, and the report to standard error\n"
		"  --unsized-limit SIZE   how far to read a pipe; the default is 1 GiB\n"
		"  --json                 print the report as one JSON object\n",
	.run = run,
};
