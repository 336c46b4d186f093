// SPDX-License-Identifier: MIT
/*
 * Each experiment is done to ordinary memory too, and proves something only if that control
 * behaves as ordinary memory does.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../command.h"
#include "experiments.h"
#include "../text.h"

/* Large and small regions of both kinds, which together fit an 8 MiB "ulimit -l". */
#define LARGE_SIZE ((size_t)2 << 20)
#define SMALL_SIZE ((size_t)64 << 10)
#define CONTROL_SIZE ((size_t)512 << 10) /* beside each sample */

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

int prepare_subject(struct subject *subject)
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

void free_subject(struct subject *subject)
{
	for (size_t i = 0; i < SAMPLES; i++)
		pinbuf_unref(subject->samples[i]);
	pages_free(&subject->ours);
	pages_free(&subject->control);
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

const struct experiment experiments[] = {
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
