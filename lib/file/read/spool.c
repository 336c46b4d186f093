// SPDX-License-Identifier: MIT
/* Files of unknown size. Pinned memory is taken only afterwards, and so to the byte. */
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "file/read/spool.h"

#define FIRST_ROOM (64 * PB_KIB)
#define LARGEST_READ (2 * PB_MIB)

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

static int grow(struct pb_file *source, size_t *room)
{
	size_t larger = pb_max(2 * *room, FIRST_ROOM);
	char *data = realloc(source->spool, larger);

	if (!data)
		return pb_fail(ENOMEM,
			       "out of ordinary memory after %" PRIu64
			       " bytes of a file of unknown size; free some, or ask for less",
			       source->size);
	source->spool = data;
	*room = larger;
	return 0;
}

static int read_until(struct pb_file *source, uint64_t stop, struct pb_tally *tally)
{
	struct input input = { .source = source };
	uint64_t start = source->spool_start;
	size_t room = 0;
	int err = 0;

	while (!err && source->size < stop) {
		bool skipping = source->size < start;
		size_t kept = skipping ? 0 : source->size - start;
		size_t size = (skipping ? pb_min(start, stop) : stop) - source->size;
		ssize_t got;

		if (kept == room && grow(source, &room))
			return -ENOMEM;
		size = pb_min(size, pb_min(room - kept, LARGEST_READ));
		got = read_some(&input, source->spool + kept, size, source->size);
		if (got <= 0)
			return (int)got;
		source->size += (size_t)got;
		pb_tally_transfer(tally, (size_t)got, false, true);
		pb_tally_add(&tally->done, (size_t)got);
		err = pb_tally_tell(tally, source->name);
	}
	return err;
}

int pb_spool_fill(struct pb_file *source, uint64_t start, uint64_t end, bool to_end, uint64_t limit,
		  struct pb_tally *tally)
{
	int err;

	limit = pb_min(limit, INT64_MAX);
	if (end > limit)
		return fail_at_limit(source, "a range of", limit);
	source->spool_start = start;
	/* One more byte shows whether the file ends at the limit. */
	err = pb_tally_tell(tally, source->name) ?:
		      read_until(source, to_end ? limit + 1 : end, tally);
	if (!err && source->size > limit)
		return fail_at_limit(source, "the end of", limit);
	return err;
}

void pb_spool_copy(const struct pb_file *source, const struct pb_read *read)
{
	for (size_t at = 0, run; at < read->size; at += run) {
		run = pb_read_run(read, at);
		memcpy(read->data + at,
		       source->spool + (pb_read_offset(read, at) - source->spool_start), run);
	}
}
