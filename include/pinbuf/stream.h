/* SPDX-License-Identifier: MIT */
/* Streaming ranges of a file through a few pinned buffers, which are used again and again. */
#ifndef PINBUF_STREAM_H
#define PINBUF_STREAM_H

#include <pinbuf/fence.h>
#include <pinbuf/file.h>

PINBUF_BEGIN_DECLS

/* The most buffers in one stream. */
#define PINBUF_MAX_STREAM_BUFFERS 1024

struct pinbuf_stream;

/**
 * struct pinbuf_stream_opts - how to stream
 * @struct_size: sizeof(struct pinbuf_stream_opts)
 * @mode: PINBUF_FILE_READ, the default, PINBUF_FILE_DIRECT or PINBUF_FILE_AUTO
 * @buffers: how many; the default is 4
 * @flags: PINBUF_FILE_PAGEABLE, PINBUF_FILE_MUST_BE_DIRECT, PINBUF_FILE_MAY_CHANGE
 * @buffer_size: the bytes of each, rounded up to whole pages. The default is 8 MiB, or less if the
 *               ranges are smaller or a limit on pinned memory refuses that much.
 * @alignment: of each chunk; the default is 64, or in direct mode as for pinbuf_load_ranges()
 * @heap: where the buffers come from; the default is that of pinbuf_new()
 * @depth: as in struct pinbuf_load_opts
 * @read_size: as in struct pinbuf_load_opts
 */
struct pinbuf_stream_opts {
	size_t struct_size;
	enum pinbuf_file_mode mode;
	unsigned int buffers;
	uint64_t flags;
	size_t buffer_size;
	size_t alignment;
	struct pinbuf_heap *heap;
	size_t depth;
	size_t read_size;
};

/**
 * struct pinbuf_chunk - a range of a stream, or a part of one that is larger than a buffer
 * @struct_size: sizeof(struct pinbuf_chunk)
 * @buf: the bytes, with a reference for the caller; NULL at the end of the stream
 * @range: the index of the range or piece
 * @range_offset: where the chunk starts in the range
 * @range_size: the bytes of the whole range
 * @file_offset: where the chunk starts in the file
 */
struct pinbuf_chunk {
	size_t struct_size;
	struct pinbuf *buf;
	size_t range;
	uint64_t range_offset;
	uint64_t range_size;
	uint64_t file_offset;
};

/**
 * pinbuf_stream_open() - start reading ranges of a file, ahead of the caller
 * @path: a file or a block device
 * @ranges: copied; they arrive in this order
 * @count: how many, up to PINBUF_MAX_FILE_RANGES
 * @opts: may be NULL
 *
 * Only the process that opened a stream can read it.
 *
 * Return: the stream, or NULL as pinbuf_load_ranges(); ESPIPE for a file of unknown size.
 */
struct pinbuf_stream *pinbuf_stream_open(const char *path, const struct pinbuf_file_range *ranges,
					 size_t count, const struct pinbuf_stream_opts *opts);

/**
 * pinbuf_stream_open_fd() - pinbuf_stream_open() from a descriptor
 * @fd: as for pinbuf_load_fd()
 * @ranges: copied; they arrive in this order
 * @count: how many
 * @opts: may be NULL
 *
 * Return: as pinbuf_stream_open(); EBADF.
 */
struct pinbuf_stream *pinbuf_stream_open_fd(int fd, const struct pinbuf_file_range *ranges,
					    size_t count, const struct pinbuf_stream_opts *opts);

/**
 * pinbuf_stream_open_pieces() - pinbuf_stream_open() over pieces of any number of files
 * @pieces: copied; they arrive in this order, and none has memory of the caller's
 * @count: how many, up to PINBUF_MAX_FILE_RANGES
 * @opts: may be NULL
 *
 * The rows of a piece arrive packed, as one range, and a chunk may end in the middle of a row.
 *
 * Return: the stream, or NULL as pinbuf_load_pieces_async().
 */
struct pinbuf_stream *pinbuf_stream_open_pieces(const struct pinbuf_piece *pieces, size_t count,
						const struct pinbuf_stream_opts *opts);

/**
 * pinbuf_stream_next() - take the next chunk
 * @stream: the stream
 * @chunk: receives it
 * @timeout_ns: how long to wait while the caller holds every buffer, or PINBUF_FOREVER
 *
 * Each range gives one chunk, an empty range too, unless it is larger than a buffer. Small ranges
 * share a buffer. A buffer is filled again once its chunks have lost their last references, so
 * release each with pinbuf_unref() or pinbuf_stream_release(). Slices and queued copies count.
 * One that was held at a fork() is left to the child, and replaced if the stream would wait for it.
 *
 * Return: 0, also at the end; -ETIMEDOUT; -EINVAL; or an error of reading, as from pinbuf_load().
 * Nothing is lost by an error: the next call tries the same chunk again.
 */
int pinbuf_stream_next(struct pinbuf_stream *stream, struct pinbuf_chunk *chunk,
		       int64_t timeout_ns);

/**
 * pinbuf_stream_release() - drop the reference to a chunk when a fence is signalled
 * @buf: the chunk's buffer, or a slice of it; may be NULL
 * @fence: behind the work that uses the bytes; NULL drops the reference now
 *
 * Return: 0, or -ENOMEM, which leaves the reference with the caller.
 */
int pinbuf_stream_release(struct pinbuf *buf, struct pinbuf_fence *fence);

/**
 * pinbuf_stream_report() - tell how a stream has read its bytes so far
 * @stream: the stream
 * @report: receives the figures
 *
 * Return: 0, or -EINVAL.
 */
int pinbuf_stream_report(struct pinbuf_stream *stream, struct pinbuf_file_report *report);

/**
 * pinbuf_stream_close() - end a stream, at any point
 * @stream: no other thread may be inside a call on it; may be NULL
 *
 * Chunks that are still held stay valid, and the buffers go with the last of them.
 */
void pinbuf_stream_close(struct pinbuf_stream *stream);

PINBUF_END_DECLS

#endif
