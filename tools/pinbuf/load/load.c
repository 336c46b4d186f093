// SPDX-License-Identifier: MIT
/* pinbuf load: loads ranges of files, says what it got, and can write the bytes out. */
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
	[PINBUF_FILE_READ] = "read", [PINBUF_FILE_DIRECT] = "direct", [PINBUF_FILE_MAP] = "map",
	[PINBUF_FILE_LAZY] = "lazy", [PINBUF_FILE_AUTO] = "auto",
};

struct request {
	char *const *files;
	size_t file_count;
	struct pinbuf_file_range *ranges; /* of each file; with room for one an argument */
	size_t range_count;
	enum pinbuf_file_mode mode;
	uint64_t flags, unsized_limit;
	const char *output;
	bool overwrite, json;
};

static size_t piece_count(const struct request *request)
{
	return request->file_count * request->range_count;
}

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
	if (!err && range->offset == PINBUF_UNLIMITED)
		return usage_error("--range '%s' starts nowhere; give its offset in bytes", text);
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
	return usage_error("--mode is '%s'; choose read, direct, auto, map or lazy", text);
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
		{ "pin", no_argument, NULL, 'p' },
		{ "may-change", no_argument, NULL, 'c' },
		{ "output", required_argument, NULL, 'o' },
		{ "overwrite", no_argument, NULL, 'w' },
		{ "unsized-limit", required_argument, NULL, 'u' },
		{ "json", no_argument, NULL, 'j' },
		{ 0 },
	};
	int option, status = EXIT_SUCCESS;

	while (!status && (option = next_option(argc, argv, options)) != -1) {
		if (option == 'r')
			status = parse_range(optarg, &request->ranges[request->range_count++]);
		else if (option == 'm')
			status = parse_mode(optarg, &request->mode);
		else if (option == 'u')
			status = parse_limit(optarg, &request->unsized_limit);
		else if (option == 'p' || option == 'c')
			request->flags |= option == 'p' ? PINBUF_FILE_PIN : PINBUF_FILE_MAY_CHANGE;
		else if (option == 'o')
			request->output = optarg;
		else if (option == 'w')
			request->overwrite = true;
		else
			request->json = true;
	}
	if (status)
		return status;
	if (optind == argc)
		return usage_error("no file is named");
	if ((request->flags & PINBUF_FILE_PIN) && request->mode != PINBUF_FILE_MAP)
		return usage_error(
			"--pin is for --mode map; the other modes always pin their copy");
	request->files = argv + optind;
	request->file_count = (size_t)(argc - optind);
	if (!request->range_count)
		request->ranges[request->range_count++] =
			(struct pinbuf_file_range){ 0, PINBUF_TO_END };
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

static bool is_plain_map(const struct request *request)
{
	return request->mode == PINBUF_FILE_MAP && !(request->flags & PINBUF_FILE_PIN);
}

/* Plain maps and lazy buffers are made a file at a time. */
static int refer_to_files(const struct request *request, struct pinbuf **bufs,
			  const struct pinbuf_load_opts *opts)
{
	size_t count = request->range_count;
	int err = 0;

	for (size_t i = 0; !err && i < request->file_count; i++, bufs += count) {
		if (is_dash(request->files[i]))
			err = pinbuf_load_ranges_fd(STDIN_FILENO, request->ranges, count, bufs,
						    opts);
		else
			err = pinbuf_load_ranges(request->files[i], request->ranges, count, bufs,
						 opts);
	}
	return err;
}

static void list_pieces(const struct request *request, struct pinbuf_piece *pieces)
{
	for (size_t i = 0; i < piece_count(request); i++) {
		const struct pinbuf_file_range *range = &request->ranges[i % request->range_count];
		const char *file = request->files[i / request->range_count];

		pieces[i] = (struct pinbuf_piece){
			.path = is_dash(file) ? NULL : file,
			.fd = STDIN_FILENO,
			.offset = range->offset,
			.size = range->size,
		};
	}
}

/* The library's message may name one of its options, which has another name here. */
static int fail_with_option(void)
{
	static const char *const names[][2] = {
		{ "unsized_limit", "with --unsized-limit" },
		{ "PINBUF_FILE_MAY_CHANGE", "--may-change" },
		{ "PINBUF_FILE_OVERWRITE", "--overwrite" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (strstr(pinbuf_last_error(), names[i][0]))
			return failure("%s (here, %s)", pinbuf_last_error(), names[i][1]);
	}
	return failure("%s", pinbuf_last_error());
}

static int load(const struct request *request, const struct pinbuf_piece *pieces,
		struct pinbuf **bufs, struct load_report *report)
{
	struct pinbuf_file_report moved = { .struct_size = sizeof(moved) };
	struct progress_bar bar = progress_begin("loading");
	struct pinbuf_load_opts opts = {
		.struct_size = sizeof(opts),
		.mode = request->mode,
		.flags = request->flags,
		.unsized_limit = request->unsized_limit,
		.progress = progress_show,
		.context = &bar,
		.report = &moved,
	};
	double start = seconds_now();
	int err;

	if (is_plain_map(request) || request->mode == PINBUF_FILE_LAZY)
		err = refer_to_files(request, bufs, &opts);
	else
		err = pinbuf_load_pieces(pieces, piece_count(request), bufs, &opts);
	if (!err && request->mode == PINBUF_FILE_LAZY)
		err = fetch_all(bufs, piece_count(request), &bar);
	report->seconds = seconds_now() - start;
	progress_end(&bar);
	if (err)
		return fail_with_option();

	report->direct = moved.direct_bytes && !moved.buffered_bytes;
	if (request->mode == PINBUF_FILE_DIRECT && moved.buffered_bytes)
		warning("a file refuses O_DIRECT, so it was read through the page cache");
	return EXIT_SUCCESS;
}

static int write_out(const struct request *request, struct pinbuf *const *bufs, bool to_stdout)
{
	struct progress_bar bar = progress_begin("writing");
	struct pinbuf_save_opts opts = {
		.struct_size = sizeof(opts),
		.mode = request->mode == PINBUF_FILE_DIRECT ? PINBUF_FILE_DIRECT :
							      PINBUF_FILE_BUFFERED,
		.flags = request->overwrite ? PINBUF_FILE_OVERWRITE : 0,
		.progress = progress_show,
		.context = &bar,
	};
	int err;

	/* The bytes may be on their way to the same terminal, so there is no bar then. */
	if (to_stdout)
		err = pinbuf_save_fd(STDOUT_FILENO, PINBUF_AT_POSITION, bufs, piece_count(request),
				     NULL);
	else
		err = pinbuf_save(request->output, bufs, piece_count(request), &opts);
	progress_end(&bar);
	return err ? fail_with_option() : EXIT_SUCCESS;
}

static void warn_if_pageable(const struct request *request, const struct load_report *report)
{
	if (report->guarantee != PINBUF_PAGEABLE || !report->size)
		return;
	if (is_plain_map(request))
		warning("a map is pageable; add --pin to hold it in memory");
	else
		warning("the memory is pageable; 'pinbuf doctor' says how to get it pinned");
}

static int serve(const struct request *request, const struct pinbuf_piece *pieces,
		 struct pinbuf **bufs)
{
	struct load_report report = {
		.files = request->files,
		.file_count = request->file_count,
		.mode = mode_names[request->mode],
		.ranges = piece_count(request),
	};
	bool to_stdout = is_standard_output(request->output);
	int status = load(request, pieces, bufs, &report);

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

static int run_request(const struct request *request)
{
	size_t count = piece_count(request);
	struct pinbuf_piece *pieces = calloc(count, sizeof(*pieces));
	struct pinbuf **bufs = calloc(count, sizeof(struct pinbuf *));
	int status;

	if (pieces && bufs) {
		accept_any_memory();
		list_pieces(request, pieces);
		status = serve(request, pieces, bufs);
	} else {
		status = failure("out of memory");
	}
	for (size_t i = 0; bufs && i < count; i++)
		pinbuf_unref(bufs[i]);
	free(bufs);
	free(pieces);
	return status;
}

static int run(int argc, char **argv)
{
	struct request request = { .ranges = calloc((size_t)argc, sizeof(*request.ranges)) };
	int status =
		request.ranges ? parse_arguments(argc, argv, &request) : failure("out of memory");

	if (!status)
		status = run_request(&request);
	free(request.ranges);
	return status;
}

const struct command load_command = {
	.name = "load",
	.arguments = "FILE... [--range OFFSET:LENGTH]... [--mode MODE] [--output FILE] [--json]",
	.summary = "load files into pinned memory, and say what it got",
	.help = "Loads the FILEs, or standard input for '-', and prints their size, guarantee,\n"
		"share of huge pages, time, rate and CRC-32, as if they were one file. Unless\n"
		"PINBUF_REQUIRE is set, it takes what memory it can get, and warns if that is\n"
		"pageable.\n"
		"\n"
		"  --range OFFSET:LENGTH  only these bytes of each file, such as 4k:1.5g, or 4k: for\n"
		"                         the rest; ranges are summed and written in the order given\n"
		"  --mode MODE            read (the default), direct (O_DIRECT), auto (direct for what\n"
		"                         does not fit in the cache), map (no copy) or lazy (each\n"
		"                         range is read when it is first used)\n"
		"  --pin                  with --mode map: pin the file's own pages, in the cache\n"
		"  --may-change           go on if a file is written meanwhile, as a log is\n"
		"  --output FILE          write the bytes there, atomically; with '-' they go to\n"
		"                         standard output, and the report to standard error\n"
		"  --overwrite            write over an output that cannot be replaced atomically\n"
		"  --unsized-limit SIZE   how far to read a pipe; the default is 1 GiB\n"
		"  --json                 print the report as one JSON object\n",
	.run = run,
};
