// SPDX-License-Identifier: MIT
/* The new memory that a range is read into. */
#include "buffer/buffer.h"
#include "file/read/landing.h"
#include "file/options.h"
#include "file/read/reader.h"
#include "file/read/schedule.h"
#include "region/region.h"

/* Reads a range while its memory is being made, which spares a second pass over it. */
struct early_read {
	struct pb_filler filler;
	const struct pb_landing *landing;
	uint64_t offset;
};

/* An error is left to the ordinary read that follows, which meets it again and reports it. */
static bool read_piece(const struct pb_filler *filler, size_t offset, size_t size, void *data)
{
	const struct early_read *early = container_of(filler, struct early_read, filler);
	struct pinbuf_file_read read = { early->offset + offset, size, data };

	return !pb_read_ranges(early->landing->source, &read, 1, early->landing->tally);
}

/*
 * Direct reads gain more from being many in flight. A progress callback has to run on the caller's
 * thread, and outside the heap.
 */
static bool should_read_early(const struct pb_landing *landing)
{
	const struct pb_file *source = landing->source;

	return source->sized && !atomic_load(&source->descriptor->direct) &&
	       !(landing->tally && landing->tally->progress);
}

static struct pinbuf *new_exact(const struct pb_landing *landing, struct pinbuf_file_read *read,
				const struct pinbuf_opts *memory)
{
	struct early_read early = { { read->size, read_piece }, landing, read->offset };
	bool filled = false;
	struct pinbuf *buf;

	if (should_read_early(landing))
		buf = pb_buffer_new_filled(memory, &early.filler, &filled);
	else
		buf = pinbuf_new(read->size, memory);
	if (buf)
		read->data = pinbuf_data(buf);
	if (filled)
		read->size = 0;
	return buf;
}

static struct pinbuf *new_padded(const struct pb_landing *landing, struct pinbuf_file_read *read,
				 const struct pinbuf_opts *memory)
{
	size_t lead = read->offset % pb_page_size(), size = read->size;
	struct pinbuf *block, *buf;

	read->offset -= lead;
	read->size = pb_align_up(lead + size, pb_page_size());
	block = new_exact(landing, read, memory);
	if (!block)
		return NULL;
	buf = pinbuf_slice(block, lead, size);
	pinbuf_unref(block);
	return buf;
}

struct pinbuf *pb_landing_new(const struct pb_landing *landing, struct pinbuf_file_read *read)
{
	const struct pinbuf_load_opts *opts = landing->opts;
	struct pinbuf_opts memory = pb_memory_opts(opts->alignment, opts->heap, opts->flags);
	size_t page = pb_page_size(), lead = read->offset % page;

	if (pb_final_mode(opts) == PINBUF_FILE_DIRECT &&
	    read->size >= (landing->is_list ? PB_SMALL_TRANSFER : 1)) {
		bool alignment_allows = !opts->alignment || lead % opts->alignment == 0;

		memory.alignment = pb_max(memory.alignment, page);
		if (lead && alignment_allows)
			return new_padded(landing, read, &memory);
	}
	return new_exact(landing, read, &memory);
}
