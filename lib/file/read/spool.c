// SPDX-License-Identifier: MIT
/* Files of unknown size. Pinned memory is taken only afterwards, and so to the byte. */
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "file/read/spool.h"

#define FIRST_ROOM (64 * PB_KIB)
#define LARGEST_READ PB_HUGE_SIZE

struct input {
	const struct pb_file *source;
	bool sequential; /* it has refused pread(), so it has no position to spare */
};

static int fail_at_limit(const struct pb_file *source, const char *what, uint64_t limit)
{
	return pb_fail(
		EFBIG,
		"%s %s, which has no known size, goes past the limit of %" PRIu64
		" bytes; raise unsized_limit (default PINBUF_UNSIZED_LIMIT), or ask for less",
		what, source->name, limit);
}

/* The bytes read, 0 at the end, or -errno. */
static ssize_t read_some(struct input *input, void *data, size_t size, uint64_t offset)
{
	struct pollfd readable = { .fd = input->source->descriptor->fd, .events = POLLIN };

	for (;;) {
		ssize_t got = input->sequential ? read(readable.fd, data, size) :
						  pread(readable.fd, data, size, (off_t)offset);

		if (got >= 0)
			return got;
		if (errno == ESPIPE && !input->sequential)
			input->sequential = true;
		else if (errno == EAGAIN)
			poll(&readable, 1, -1);
		else if (errno != EINTR)
			return pb_fail_file(errno, "read", input->source->name);
	}
}

static int grow(struct pb_spool *spool)
{
	size_t room = pb_max(2 * spool->room, FIRST_ROOM);
	char *data = realloc(spool->data, room);

	if (!data)
		return pb_fail(ENOMEM,
			       "out of ordinary memory after %" PRIu64
			       " bytes of a file of unknown size; free some, or ask for less",
			       spool->end);
	spool->data = data;
	spool->room = room;
	return 0;
}

static int read_until(struct pb_spool *spool, const struct pb_file *source, uint64_t stop,
		      struct pb_tally *tally)
{
	struct input input = { .source = source };
	int err = 0;

	while (!err && spool->end < stop) {
		bool skipping = spool->end < spool->start;
		size_t kept = skipping ? 0 : spool->end - spool->start;
		size_t size = (skipping ? pb_min(spool->start, stop) : stop) - spool->end;
		ssize_t got;

		if (kept == spool->room && grow(spool))
			return -ENOMEM;
		size = pb_min(size, pb_min(spool->room - kept, LARGEST_READ));
		got = read_some(&input, spool->data + kept, size, spool->end);
		if (got <= 0)
			return (int)got;
		spool->end += (size_t)got;
		pb_tally_transfer(tally, (size_t)got, false, true);
		pb_tally_add(&tally->done, (size_t)got);
		err = pb_tally_tell(tally, source->name);
	}
	return err;
}

int pb_spool_fill(struct pb_spool *spool, const struct pb_file *source,
		  const struct pinbuf_file_read *reads, size_t count, uint64_t limit,
		  struct pb_tally *tally)
{
	uint64_t stop = 0;
	int err;

	limit = pb_min(limit, INT64_MAX);
	spool->start = UINT64_MAX;
	for (size_t i = 0; i < count; i++) {
		bool open_ended = reads[i].size == PINBUF_TO_END;
		size_t size = open_ended ? 0 : reads[i].size;

		if (reads[i].offset > limit || size > limit - reads[i].offset)
			return fail_at_limit(source, "a range of", limit);
		spool->start = pb_min(spool->start, reads[i].offset);
		/* One more byte shows whether the file ends at the limit. */
		stop = pb_max(stop, open_ended ? limit + 1 : reads[i].offset + size);
	}

	tally->total = PINBUF_UNLIMITED;
	err = pb_tally_tell(tally, source->name);
	if (!err)
		err = read_until(spool, source, stop, tally);
	if (!err && spool->end > limit)
		return fail_at_limit(source, "the end of", limit);
	tally->total = spool->end;
	return err;
}

void pb_spool_copy(const struct pb_spool *spool, const struct pinbuf_file_read *reads, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (reads[i].size)
			memcpy(reads[i].data, spool->data + (reads[i].offset - spool->start),
			       reads[i].size);
	}
}
