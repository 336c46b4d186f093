// SPDX-License-Identifier: MIT
/* Opening a stream: its options, its pieces and its buffers. */
#include "base/sized.h"
#include "file/options.h"
#include "file/stream/stream.h"

#define DEFAULT_BUFFERS 4
#define DEFAULT_BUFFER_SIZE (8 * PB_MIB)
/* How far the default shrinks under a limit on pinned memory. */
#define LEAST_BUFFER_SIZE (64 * PB_KIB)

static int take_opts(struct pinbuf_stream_opts *ours, const struct pinbuf_stream_opts *theirs)
{
	int err = pb_sized_in(ours, theirs, "pinbuf_stream_opts");

	if (!err)
		err = pb_check_reading(ours->mode, ours->flags);
	if (!err)
		err = pb_check_direct_reads(ours->depth, ours->read_size);
	if (!err)
		err = pb_check_alignment(ours->alignment);
	if (!err && ours->buffers > PINBUF_MAX_STREAM_BUFFERS)
		return pb_fail(
			EINVAL,
			"%u buffers are more than PINBUF_MAX_STREAM_BUFFERS (%d); ask for fewer",
			ours->buffers, PINBUF_MAX_STREAM_BUFFERS);
	if (!ours->buffers)
		ours->buffers = DEFAULT_BUFFERS;
	return err;
}

/* Raises the alignment in @opts, which is then that of the buffers, to the largest of all. */
static int check_pieces(struct pinbuf_stream *stream, struct pinbuf_stream_opts *opts)
{
	struct pb_manifest *manifest = &stream->packing.manifest;

	for (size_t i = 0; i < manifest->count; i++) {
		if (manifest->pieces[i].read.data)
			return pb_fail(
				EINVAL,
				"piece %zu has memory, but a stream has its own; set data to NULL",
				i);
		opts->alignment = pb_max(opts->alignment, manifest->pieces[i].alignment);
	}
	return pb_manifest_check(manifest, &stream->reader.tally);
}

static struct pinbuf *allocate(struct pinbuf_stream *stream, size_t buffer_size,
			       const struct pinbuf_stream_opts *opts)
{
	size_t total;

	stream->packing.buffer_size = pb_align_up(buffer_size, stream->memory_opts.alignment);
	if (stream->packing.buffer_size < buffer_size ||
	    pb_mul_overflows(stream->packing.buffer_size, (size_t)opts->buffers, &total))
		return pb_fail_null(ENOMEM,
				    "%u buffers of %zu bytes cannot exist; ask for smaller ones",
				    opts->buffers, buffer_size);
	return pinbuf_new(total, &stream->memory_opts);
}

static int make_slots(struct pinbuf_stream *stream, const struct pinbuf_stream_opts *opts)
{
	size_t size = opts->buffer_size ? opts->buffer_size :
					  pb_packed_size(&stream->packing, DEFAULT_BUFFER_SIZE);
	struct pinbuf *memory;

	stream->slots = pb_zalloc(opts->buffers * sizeof(*stream->slots));
	if (!stream->slots)
		return -ENOMEM;
	stream->memory_opts =
		pb_memory_opts(pb_max(opts->alignment, pb_page_size()), opts->heap, opts->flags);
	for (; !(memory = allocate(stream, size, opts)); size /= 2)
		if (errno != ENOMEM || opts->buffer_size || size <= LEAST_BUFFER_SIZE)
			return pb_errno();
	stream->slot_count = opts->buffers;
	for (size_t i = 0; i < opts->buffers; i++) {
		struct pb_stream_slot *slot = &stream->slots[i];

		slot->stream = stream;
		slot->memory = pinbuf_ref(memory);
		slot->data = (char *)pinbuf_data(memory) + i * stream->packing.buffer_size;
		pb_list_add_tail(&slot->link, &stream->free);
	}
	pinbuf_unref(memory);
	return 0;
}

/* @err is the result of filling the manifest. */
static struct pinbuf_stream *start(struct pinbuf_stream *stream, struct pinbuf_stream_opts *opts,
				   int err)
{
	if (!err)
		err = check_pieces(stream, opts);
	if (!err)
		err = make_slots(stream, opts);
	if (err) {
		pinbuf_stream_close(stream);
		errno = -err;
		return NULL;
	}
	pb_stream_start(stream);
	return stream;
}

struct pinbuf_stream *pinbuf_stream_open_pieces(const struct pinbuf_piece *pieces, size_t count,
						const struct pinbuf_stream_opts *opts)
{
	struct pinbuf_stream_opts ours;
	struct pinbuf_stream *stream = take_opts(&ours, opts) ? NULL : pb_stream_new(&ours);

	if (!stream)
		return NULL;
	return start(stream, &ours,
		     pb_manifest_of_pieces(&stream->packing.manifest, pieces, count));
}

static struct pinbuf_stream *open_stream(struct pb_origin origin,
					 const struct pinbuf_file_range *ranges, size_t count,
					 const struct pinbuf_stream_opts *opts)
{
	struct pinbuf_stream_opts ours;
	struct pinbuf_stream *stream = take_opts(&ours, opts) ? NULL : pb_stream_new(&ours);

	if (!stream)
		return NULL;
	return start(stream, &ours,
		     pb_manifest_of_ranges(&stream->packing.manifest, origin, ranges, count));
}

struct pinbuf_stream *pinbuf_stream_open(const char *path, const struct pinbuf_file_range *ranges,
					 size_t count, const struct pinbuf_stream_opts *opts)
{
	return open_stream(PB_BY_PATH(path), ranges, count, opts);
}

struct pinbuf_stream *pinbuf_stream_open_fd(int fd, const struct pinbuf_file_range *ranges,
					    size_t count, const struct pinbuf_stream_opts *opts)
{
	return open_stream(PB_BY_FD(fd), ranges, count, opts);
}
