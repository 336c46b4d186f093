// SPDX-License-Identifier: MIT
/* The new memory that a piece is read into. */
#include "buffer/buffer.h"
#include "file/options.h"
#include "file/read/landing.h"
#include "region/region.h"

/* Reads a piece while its memory is being made, which spares a second pass over it. */
struct early_read {
	struct pb_filler filler;
	const struct pb_landing *landing;
	struct pb_read read;
};

/* Cached bytes should find their memory in the CPU's cache; the disk wants a long queue. */
size_t pb_landing_step(const struct pb_reader *reader, bool direct)
{
	if (!direct)
		return PB_CACHED_REQUEST;
	return pb_align_up(2 * reader->depth * reader->read_size, pb_huge_size());
}

static bool read_part(const struct pb_filler *filler, size_t offset, size_t size, void *data)
{
	const struct early_read *early = container_of(filler, struct early_read, filler);
	struct pb_read part = pb_read_part(early->read, offset, size, data);
	struct pb_reader *reader = early->landing->reader;
	struct pb_schedule schedule;

	pb_schedule_init(&schedule, early->landing->schedule->source, reader->read_size);
	pb_reader_add(reader, &schedule, &part);
	pb_reader_run_part(reader, &schedule);
	return !pb_load(&reader->failed);
}

static struct pinbuf *new_exact(const struct pb_landing *landing, struct pb_read read,
				const struct pinbuf_opts *memory, bool direct)
{
	size_t step = pb_landing_step(landing->reader, direct);
	struct early_read early = {
		.filler = { .size = read.size, .fill = read_part, .step = direct ? step : 0 },
		.landing = landing,
		.read = read,
	};
	bool filled = false;
	struct pinbuf *buf;

	if (read.size > step)
		buf = pb_buffer_new_filled(memory, &early.filler, &filled);
	else
		buf = pinbuf_new(read.size, memory);
	if (buf && !filled) {
		read.data = pinbuf_data(buf);
		pb_reader_add(landing->reader, landing->schedule, &read);
	}
	return buf;
}

/* The whole pages around the piece are read, so that the device writes it where it stays. */
static struct pinbuf *new_padded(const struct pb_landing *landing, struct pb_read read,
				 const struct pinbuf_opts *memory, bool direct)
{
	size_t lead = read.offset % pb_page_size(), size = read.size;
	struct pinbuf *block, *buf;

	read.offset -= lead;
	read.size = pb_align_up(lead + size, pb_page_size());
	block = new_exact(landing, read, memory, direct);
	if (!block)
		return NULL;
	buf = pinbuf_slice(block, lead, size);
	pinbuf_unref(block);
	return buf;
}

struct pinbuf *pb_landing_new(const struct pb_landing *landing, struct pb_read read,
			      size_t alignment)
{
	const struct pinbuf_load_opts *opts = landing->opts;
	const struct pb_file *source = landing->schedule->source;
	struct pinbuf_opts memory = pb_memory_opts(alignment, opts->heap, opts->flags);
	bool is_large = source->sized && read.size >= (landing->is_list ? PB_SMALL_TRANSFER : 1);
	bool direct =
		is_large && pb_file_reads_directly(source, pb_read_offset(&read, read.size / 2));
	bool always_direct = pb_final_mode(opts) == PINBUF_FILE_DIRECT;
	size_t lead = 0;
	struct pinbuf *buf;

	if (is_large && !read.width && (direct || always_direct)) {
		memory.alignment = pb_max(alignment, pb_page_size());
		lead = read.offset % pb_page_size();
	}
	/* Only in direct mode may a buffer lack the usual alignment. */
	if (!alignment)
		alignment = always_direct ? 1 : PB_CACHE_LINE;
	if (lead && lead % alignment == 0)
		buf = new_padded(landing, read, &memory, direct);
	else
		buf = new_exact(landing, read, &memory, direct);
	if (!buf)
		pb_reader_fail(landing->reader);
	return buf;
}
