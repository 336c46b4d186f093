// SPDX-License-Identifier: GPL-2.0
/* "pinbuf load" with any OFFSET:LENGTH: those very bytes, or the right status and safe words. */
#include "pinbuf/commands.h"
#include "pinbuf/load/report.h"

#include "ranges.h"

#define MOST_RANGES 3

static char bytes[FILE_SIZE], said[4096];
static struct file source;
static struct pinbuf_file_range ranges[MOST_RANGES];
static size_t examined;

/* These three stand in for the report, which takes milliseconds to read /proc/self/smaps. */
void examine_buffers(struct load_report *report, struct pinbuf *const *bufs)
{
	for (examined = 0; examined < report->ranges; examined++) {
		struct pinbuf_file_range range = ranges[examined];

		require(pinbuf_size(bufs[examined]) == range.size);
		require(!range.size ||
			!memcmp(pinbuf_data(bufs[examined]), bytes + range.offset, range.size));
	}
}

void print_load_report(FILE *out, const struct load_report *report)
{
}

void print_load_report_json(FILE *out, const struct load_report *report)
{
}

static int run(int argc, char **argv)
{
	FILE *err = stderr, *words = fmemopen(said, sizeof(said) - 1, "w");
	int status;

	require(words);
	said[0] = '\0';
	examined = 0;
	stderr = words;
	optind = 0;
	current_command = &load_command;
	status = load_command.run(argc, argv);
	stderr = err;
	fclose(words);

	require(!status || *said);
	for (const char *at = said; *at; at++)
		require(*at == '\n' || ((unsigned char)*at >= ' ' && *at != 0x7f));
	return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *argv[4 + 2 * MOST_RANGES] = { "load", source.path, "--mode=map" };
	struct input input = { data, size };
	size_t count = 1 + take(&input, 1) % MOST_RANGES;
	struct typed_range typed[MOST_RANGES];
	bool bad = false, outside = false;
	int argc = 3, status;

	if (!*source.path)
		source = new_random_file(bytes);
	for (size_t i = 0; i < count; i++) {
		typed[i] = take_typed_range(&input);
		argv[argc++] = "--range";
		argv[argc++] = typed[i].text;
		ranges[i].offset = typed[i].left.value;
		ranges[i].size = typed[i].right.absent ? PINBUF_TO_END : typed[i].right.value;
		bad |= typed[i].bad || typed[i].left.absent || ranges[i].offset == PINBUF_UNLIMITED;
		outside |= !resolve(&ranges[i]);
	}

	status = run(argc, argv);
	require(status == (bad ? EXIT_USAGE : outside ? EXIT_FAILURE : EXIT_SUCCESS));
	require(examined == (status ? 0 : count));
	return 0;
}
