// SPDX-License-Identifier: MIT
/*
 * pinbuf verify: experiments on this machine. Each is done to ordinary memory too, and proves
 * something only if that control behaves as ordinary memory does.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <pinbuf/pinbuf.h>

#include "commands.h"
#include "json.h"
#include "pages.h"
#include "text.h"

/* Large and small regions of both kinds, which together fit an 8 MiB "ulimit -l". */
#define LARGE_SIZE ((size_t)2 << 20)
#define SMALL_SIZE ((size_t)64 << 10)
#define SAMPLES 34
#define CONTROL_SIZE ((size_t)512 << 10) /* beside each sample */

struct subject {
	struct pinbuf *samples[SAMPLES];
	enum pinbuf_guarantee guarantee;
	struct pages ours, control;
	const char *directory;
};

enum answer {
	ANSWER_YES,
	ANSWER_NO,
	ANSWER_UNKNOWN
};

struct outcome {
	enum answer answer;
	char detail[PATH_MAX + 200];
};

struct experiment {
	const char *name;
	enum pinbuf_guarantee promised_from;
	void (*run)(const struct experiment *experiment, struct subject *subject,
		    struct outcome *outcome);
	/* For those that try to move pages: */
	locate_fn locate;
	bool (*provoke)(const struct pages *pages);
	const char *verb, *if_impossible, *if_control_stays;
};

__attribute__((format(printf, 3, 4))) static void answer(struct outcome *outcome, enum answer value,
							 const char *format, ...)
{
	va_list args;

	outcome->answer = value;
	va_start(args, format);
	vsnprintf(outcome->detail, sizeof(outcome->detail), format, args);
	va_end(args);
}

/* Every other page is given back, which leaves compaction something to do around the samples. */
static int add_control(struct pages *control)
{
	const size_t page_size = getpagesize();
	char *start = mmap(NULL, CONTROL_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			   -1, 0);

	if (start == MAP_FAILED)
		return -errno;
	madvise(start, CONTROL_SIZE, MADV_NOHUGEPAGE);
	memset(start, 1, CONTROL_SIZE);
	for (char *page = start; page < start + CONTROL_SIZE; page += 2 * page_size)
		if (pages_add(control, page, page_size))
			return -ENOMEM;
	return 0;
}

static int prepare(struct subject *subject)
{
	subject->guarantee = PINBUF_PINNED;
	for (size_t i = 0; i < SAMPLES; i++) {
		const struct pinbuf_region_opts opts = {
			.struct_size = sizeof(opts),
			.name = "verify",
			.memory = i % 2 ? PINBUF_MEMORY_PRIVATE : PINBUF_MEMORY_SHARED,
		};
		struct pinbuf *buf = pinbuf_new_region(i < 2 ? LARGE_SIZE : SMALL_SIZE, &opts);

		if (!buf)
			return failure("%s", pinbuf_last_error());
		subject->samples[i] = buf;
		memset(pinbuf_data(buf), 1, pinbuf_size(buf));
		if (pinbuf_guarantee_of(buf) < subject->guarantee)
			subject->guarantee = pinbuf_guarantee_of(buf);
		if (pages_add(&subject->ours, pinbuf_data(buf), pinbuf_size(buf)) ||
		    add_control(&subject->control))
			return failure("out of memory");
	}
	for (size_t i = 0; i < subject->control.count; i++)
		madvise((char *)subject->control.addresses[i] + getpagesize(), getpagesize(),
			MADV_DONTNEED);
	return EXIT_SUCCESS;
}

static void try_to_move(const struct experiment *experiment, struct subject *subject,
			struct outcome *outcome)
{
	size_t ours, control;

	if (!pages_mark(&subject->ours, experiment->locate) ||
	    !pages_mark(&subject->control, experiment->locate) ||
	    !experiment->provoke(&subject->ours) || !experiment->provoke(&subject->control)) {
		answer(outcome, ANSWER_UNKNOWN, "%s", experiment->if_impossible);
		return;
	}
	ours = pages_count_moved(&subject->ours, experiment->locate);
	control = pages_count_moved(&subject->control, experiment->locate);
	if (!ours && !control)
		answer(outcome, ANSWER_UNKNOWN, "no page %s, nor did ordinary ones: %s",
		       experiment->verb, experiment->if_control_stays);
	else
		answer(outcome, ours ? ANSWER_NO : ANSWER_YES,
		       "%zu of %zu pages %s, against %zu of %zu ordinary ones", ours,
		       subject->ours.count, experiment->verb, control, subject->control.count);
}

/* Writes the bytes out, spoils them, and reads them back. Returns 0 or -errno. */
static int round_trip(int fd, uint64_t *words, size_t size)
{
	const size_t count = size / sizeof(*words);

	for (size_t i = 0; i < count; i++)
		words[i] = (uintptr_t)&words[i];
	errno = EIO;
	if (pwrite(fd, words, size, 0) != (ssize_t)size)
		return -errno;
	memset(words, 0, size);
	if (pread(fd, words, size, 0) != (ssize_t)size)
		return -errno;
	for (size_t i = 0; i < count; i++)
		if (words[i] != (uintptr_t)&words[i])
			return -EILSEQ;
	return 0;
}

static int open_direct(const char *directory)
{
	char path[PATH_MAX];
	int fd;

	if (snprintf(path, sizeof(path), "%s/.pinbuf-verify-XXXXXX", directory) >= PATH_MAX)
		return -ENAMETOOLONG;
	fd = mkostemp(path, O_CLOEXEC);
	if (fd < 0)
		return -errno;
	unlink(path);
	if (fcntl(fd, F_SETFL, O_DIRECT)) {
		close(fd);
		return -EINVAL;
	}
	return fd;
}

static void try_direct_io(const struct experiment *experiment, struct subject *subject,
			  struct outcome *outcome)
{
	void *control = aligned_alloc(getpagesize(), LARGE_SIZE);
	int fd = open_direct(subject->directory);
	int err = fd < 0 ? fd : control ? round_trip(fd, control, LARGE_SIZE) : -ENOMEM;

	if (err) {
		answer(outcome, ANSWER_UNKNOWN,
		       "ordinary memory fails too in %s (%s); choose another with --dir",
		       subject->directory, strerror(-err));
		goto out;
	}
	for (size_t i = 0; i < SAMPLES && !err; i++)
		err = round_trip(fd, pinbuf_data(subject->samples[i]),
				 pinbuf_size(subject->samples[i]));
	if (err)
		answer(outcome, ANSWER_NO, "in %s: %s", subject->directory,
		       err == -EILSEQ ? "other bytes came back" : strerror(-err));
	else
		answer(outcome, ANSWER_YES, "wrote %s to %s with O_DIRECT, and read it back",
		       format_size(subject->ours.count * getpagesize()).text, subject->directory);
out:
	if (fd >= 0)
		close(fd);
	free(control);
}

static const struct experiment experiments[] = {
	{
		.name = "survives-compaction",
		.promised_from = PINBUF_PINNED,
		.run = try_to_move,
		.locate = locate_frame,
		.provoke = ask_to_compact,
		.verb = "moved",
		.if_impossible = "only root can compact memory and see physical addresses",
		.if_control_stays = "compaction had no need to",
	},
	{
		.name = "stays-on-its-node",
		.promised_from = PINBUF_PINNED,
		.run = try_to_move,
		.locate = locate_node,
		.provoke = ask_to_change_node,
		.verb = "moved",
		.if_impossible = "there is no other NUMA node to move pages to",
		.if_control_stays = "the kernel refused",
	},
	{
		.name = "stays-in-memory",
		.promised_from = PINBUF_LOCKED,
		.run = try_to_move,
		.locate = locate_presence,
		.provoke = ask_to_page_out,
		.verb = "left memory",
		.if_impossible = "/proc/self/pagemap cannot be read",
		.if_control_stays = "there may be no swap",
	},
	{ .name = "takes-direct-io", .promised_from = PINBUF_PAGEABLE, .run = try_direct_io },
};

static const char *const answer_names[] = { "yes", "no", "unknown" };

static bool is_promised(const struct subject *subject, size_t experiment)
{
	return subject->guarantee >= experiments[experiment].promised_from;
}

static void print_outcomes(const struct subject *subject, const struct outcome *outcomes)
{
	const char *guarantee = pinbuf_guarantee_name(subject->guarantee);

	printf("%-20s %s\n", "guarantee", guarantee);
	for (size_t i = 0; i < ARRAY_SIZE(experiments); i++) {
		printf("%-20s %-8s ", experiments[i].name, answer_names[outcomes[i].answer]);
		print_escaped(stdout, outcomes[i].detail);
		if (outcomes[i].answer != ANSWER_UNKNOWN && !is_promised(subject, i))
			printf(" (not promised for %s memory)", guarantee);
		putchar('\n');
	}
}

static void print_json(const struct subject *subject, const struct outcome *outcomes)
{
	struct json json = { .out = stdout };

	json_begin_object(&json, NULL);
	json_string(&json, "guarantee", pinbuf_guarantee_name(subject->guarantee));
	json_begin_array(&json, "checks");
	for (size_t i = 0; i < ARRAY_SIZE(experiments); i++) {
		json_begin_object(&json, NULL);
		json_string(&json, "name", experiments[i].name);
		json_string(&json, "answer", answer_names[outcomes[i].answer]);
		json_bool(&json, "promised", is_promised(subject, i));
		json_string(&json, "detail", outcomes[i].detail);
		json_end_object(&json);
	}
	json_end_array(&json);
	json_end_object(&json);
}

static int run_experiments(struct subject *subject, bool json)
{
	struct outcome outcomes[ARRAY_SIZE(experiments)];
	int status = EXIT_SUCCESS;

	if (subject->guarantee == PINBUF_PAGEABLE)
		warning("the memory is pageable; \"pinbuf doctor\" says why");
	for (size_t i = 0; i < ARRAY_SIZE(experiments); i++) {
		experiments[i].run(&experiments[i], subject, &outcomes[i]);
		if (outcomes[i].answer == ANSWER_NO && is_promised(subject, i))
			status = failure("%s does not hold, though it is promised",
					 experiments[i].name);
	}
	if (json)
		print_json(subject, outcomes);
	else
		print_outcomes(subject, outcomes);
	return status;
}

static int verify(int argc, char **argv)
{
	static const struct option options[] = {
		{ "dir", required_argument, NULL, 'd' },
		{ "json", no_argument, NULL, 'j' },
		{},
	};
	struct subject subject = { .directory = access(".", W_OK) ? "/var/tmp" : "." };
	int option, status;
	bool json = false;

	while ((option = next_option(argc, argv, options)) != -1) {
		if (option == 'j')
			json = true;
		else if (!access(optarg, W_OK))
			subject.directory = optarg;
		else
			return failure("cannot write to %s: %m", optarg);
	}
	refuse_operands(argc, argv);

	accept_any_memory();
	status = prepare(&subject) ?: run_experiments(&subject, json);
	for (size_t i = 0; i < SAMPLES; i++)
		pinbuf_unref(subject.samples[i]);
	pages_free(&subject.ours);
	pages_free(&subject.control);
	return status;
}

const struct command verify_command = {
	.name = "verify",
	.arguments = "[--dir DIRECTORY] [--json]",
	.summary = "test whether pages stay put here, and O_DIRECT works",
	.help = "Asks the kernel to move and to swap out some of the library's memory, beside ordinary\n"
		"memory, and does direct I/O with it. It fails if the memory's guarantee is broken. As\n"
		"root it also compacts the machine's memory, which may stall other programs briefly.\n"
		"\n"
		"  --dir DIRECTORY  where to make a temporary file (default: here, or else /var/tmp)\n"
		"  --json           print one JSON object\n",
	.run = verify,
};
