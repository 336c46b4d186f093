/* SPDX-License-Identifier: MIT */
/* A buffer that is to be saved. A lazy one stays unloaded, so its bytes are still in its file. */
#ifndef PB_FILE_BYTES_H
#define PB_FILE_BYTES_H

#include <string.h>

#include "file/load/lazy.h"
#include "file/read/reader.h"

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
