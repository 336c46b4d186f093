// SPDX-License-Identifier: MIT
/* The new memory that a range is read into. */
#include "file/landing.h"
#include "file/options.h"
#include "file/schedule.h"

static struct pinbuf *new_padded(struct pinbuf_file_read *read, const struct pinbuf_opts *memory)
{
	size_t lead = read->offset % pb_page_size();
	size_t padded = pb_align_up(lead + read->size, pb_page_size());
	struct pinbuf *block = pinbuf_new(padded, memory);
	struct pinbuf *buf;

	if (!block)
		return NULL;
	buf = pinbuf_slice(block, lead, read->size);
	*read = (struct pinbuf_file_read){ read->offset - lead, padded, pinbuf_data(block) };
	pinbuf_unref(block);
	return buf;
}

struct pinbuf *pb_landing_new(struct pinbuf_file_read *read, const struct pinbuf_load_opts *opts,
			      bool in_list)
{
	struct pinbuf_opts memory = {
		.struct_size = sizeof(memory),
		.alignment = opts->alignment,
		.heap = opts->heap,
		.flags = opts->flags & PINBUF_FILE_PAGEABLE ? PINBUF_NEW_PAGEABLE : 0,
	};
	size_t page = pb_page_size(), lead = read->offset % page;
	struct pinbuf *buf;

	if (pb_final_mode(opts) == PINBUF_FILE_DIRECT &&
	    read->size >= (in_list ? PB_SMALL_TRANSFER : 1)) {
		bool alignment_allows = !opts->alignment || lead % opts->alignment == 0;

		memory.alignment = pb_max(memory.alignment, page);
		if (lead && alignment_allows)
			return new_padded(read, &memory);
	}
	buf = pinbuf_new(read->size, &memory);
	if (buf)
		read->data = pinbuf_data(buf);
	return buf;
}
