/* SPDX-License-Identifier: MIT */
/* The bytes that are to be saved. A lazy buffer stays unloaded, so its bytes are still in its file. */
#ifndef PB_FILE_BYTES_H
#define PB_FILE_BYTES_H

#include <string.h>

#include <pinbuf/save.h>

#include "file/load/lazy.h"
#include "file/read/reader.h"

/* A part without a buffer has its size in @opts, whose fill function makes it. */
struct pb_parts {
	struct pinbuf *const *bufs;
	size_t count;
	const struct pinbuf_save_opts *opts;
	uint64_t total;
};

static inline size_t pb_part_size(const struct pb_parts *parts, size_t index)
{
	return parts->bufs[index] ? pinbuf_size(parts->bufs[index]) : parts->opts->sizes[index];
}

/* Has such a part written to @room, from @offset on. Returns 0 or -errno. */
static inline int pb_part_fill(const struct pb_parts *parts, size_t index, struct pinbuf *room,
			       size_t offset)
{
	struct pinbuf *place = pinbuf_slice(room, offset, pb_part_size(parts, index));
	int refused;

	if (!place)
		return pb_errno();
	refused = parts->opts->fill(index, place, parts->opts->context);
	pinbuf_unref(place);
	return refused ? pb_fail(ECANCELED, "the fill function cancelled the save at part %zu",
				 index) :
			 0;
}

struct pb_bytes {
	const char *data; /* or else: */
	struct pb_file *source;
	uint64_t offset;
};

/* Both return 0 or -errno. */
static inline int pb_bytes_of(struct pb_bytes *bytes, struct pinbuf *buf)
{
	bytes->source = pb_lazy_unread_source(buf, &bytes->offset);
	bytes->data = bytes->source ? NULL : pinbuf_data(buf);
	return bytes->source || bytes->data || !pinbuf_size(buf) ? 0 : pb_errno();
}

static inline int pb_bytes_copy(const struct pb_bytes *bytes, size_t from, size_t size, char *to)
{
	if (bytes->source)
		return pb_read_range(bytes->source, bytes->offset + from, size, to);
	memcpy(to, bytes->data + from, size);
	return 0;
}

#endif
