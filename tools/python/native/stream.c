// SPDX-License-Identifier: MIT
/* pinbuf.stream(): an iterator over chunks of a file. */
#include "native.h"

struct stream {
	struct handle handle;
	int64_t timeout_ns;
};

static PyStructSequence_Field chunk_fields[] = {
	{ "buffer", "The bytes. Their place is filled again once nothing refers to them." },
	{ "range", "The index of the range." },
	{ "range_offset", "Where the chunk starts in the range." },
	{ "range_size", "The bytes of the whole range." },
	{ "file_offset", "Where the chunk starts in the file." },
	{},
};

static PyStructSequence_Desc chunk_description = {
	.name = "pinbuf.Chunk",
	.doc = "A range of a stream, or a part of one that is larger than a buffer.",
	.fields = chunk_fields,
	.n_in_sequence = sizeof(chunk_fields) / sizeof(*chunk_fields) - 1,
};

static PyTypeObject *chunk_type;

static int wait_for_chunk(void *stream, int64_t timeout_ns, void *chunk)
{
	return pinbuf_stream_next(stream, chunk, timeout_ns);
}

static const struct waiting waiting = {
	wait_for_chunk,
	.timed_out =
		"all of the stream's buffers are in use; drop or copy earlier chunks, or raise buffers or timeout",
};

static PyObject *next(PyObject *self)
{
	struct pinbuf_chunk chunk = { .struct_size = sizeof(chunk) };

	if (wait_for(self, &waiting, ((struct stream *)self)->timeout_ns, &chunk) < 0 || !chunk.buf)
		return NULL;
	return PyObject_CallFunction((PyObject *)chunk_type, "((NnKKK))", buffer_adopt(chunk.buf),
				     (Py_ssize_t)chunk.range,
				     (unsigned long long)chunk.range_offset,
				     (unsigned long long)chunk.range_size,
				     (unsigned long long)chunk.file_offset);
}

static PyMethodDef methods[] = {
	{ "close", handle_close, METH_NOARGS,
	  "close($self, /)\n--\n\nStop reading. Chunks stay valid." },
	{ "__enter__", handle_enter, METH_NOARGS, NULL },
	{ "__exit__", handle_close, METH_VARARGS, NULL },
	{},
};

static PyGetSetDef properties[] = {
	{ "closed", handle_closed, .doc = "Whether close() was called." },
	{},
};

static PyTypeObject stream_type = {
	TYPE_HEAD,
	.tp_name = "pinbuf.Stream",
	.tp_doc = "The chunks of a file, from stream().",
	.tp_basicsize = sizeof(struct stream),
	.tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
	.tp_dealloc = handle_dealloc,
	.tp_iter = PyObject_SelfIter,
	.tp_iternext = next,
	.tp_methods = methods,
	.tp_getset = properties,
};

static void close_stream(void *stream)
{
	pinbuf_stream_close(stream);
}

/* The keywords that stream() and stream_pieces() share. */
struct streaming {
	struct pinbuf_stream_opts opts;
	int64_t timeout_ns;
	size_t buffers;
	int pageable, may_change;
};

#define STREAM_NAMES \
	"mode", "buffers", "buffer_size", "alignment", "pageable", "timeout", "heap", "may_change"
#define STREAM_FORMAT "$O&O&O&O&pO&O&p"
#define STREAM_FIELDS(how)                                                                         \
	to_mode, &(how)->opts.mode, to_size, &(how)->buffers, to_size, &(how)->opts.buffer_size,   \
		to_size, &(how)->opts.alignment, &(how)->pageable, to_timeout, &(how)->timeout_ns, \
		to_heap, &(how)->opts.heap, &(how)->may_change
#define STREAM_SIGNATURE                                                                     \
	"*, mode='read', buffers=0, buffer_size=0, alignment=0, pageable=False, timeout=0, " \
	"heap=None, may_change=False"

static const struct pinbuf_stream_opts *finish_options(struct streaming *how)
{
	how->opts.struct_size = sizeof(how->opts);
	how->opts.buffers = Py_MIN(how->buffers, UINT_MAX);
	how->opts.flags = (how->pageable ? PINBUF_FILE_PAGEABLE : 0) |
			  (how->may_change ? PINBUF_FILE_MAY_CHANGE : 0);
	return &how->opts;
}

static PyObject *stream_adopt(struct pinbuf_stream *stream, const struct streaming *how)
{
	PyObject *self = handle_new(&stream_type, stream, close_stream);

	if (self)
		((struct stream *)self)->timeout_ns = how->timeout_ns;
	return self;
}

static PyObject *open_ranges(const struct file *file, PyObject *pairs, struct streaming *how)
{
	const struct pinbuf_stream_opts *opts = finish_options(how);
	struct pinbuf_file_range whole = { 0, PINBUF_TO_END }, *ranges;
	struct pinbuf_stream *stream;
	size_t count = 1;
	PyObject *self;

	ranges = pairs == Py_None ? &whole : parse_ranges(pairs, &count);
	if (!ranges)
		return NULL;
	without_gil(stream = file->path ? pinbuf_stream_open(file->path, ranges, count, opts) :
					  pinbuf_stream_open_fd(file->fd, ranges, count, opts));
	self = stream_adopt(stream, how);
	if (ranges != &whole)
		PyMem_Free(ranges);
	return self;
}

static PyObject *open_stream(PyObject *module, PyObject *args, PyObject *kwargs)
{
	static const char *const names[] = { "file", "ranges", STREAM_NAMES, NULL };
	PyObject *source, *pairs = Py_None, *self;
	struct streaming how = {};
	struct file file;

	if (!parse(args, kwargs, "O|O" STREAM_FORMAT ":stream", names, &source, &pairs,
		   STREAM_FIELDS(&how)) ||
	    file_from(source, &file))
		return NULL;
	self = open_ranges(&file, pairs, &how);
	file_clear(&file);
	return self;
}

static PyObject *open_pieces(PyObject *module, PyObject *args, PyObject *kwargs)
{
	static const char *const names[] = { "pieces", STREAM_NAMES, NULL };
	PyObject *iterable, *self = NULL;
	struct pinbuf_stream *stream;
	struct streaming how = {};
	struct pieces pieces;

	if (!parse(args, kwargs, "O|" STREAM_FORMAT ":stream_pieces", names, &iterable,
		   STREAM_FIELDS(&how)))
		return NULL;
	if (!pieces_from(iterable, &pieces)) {
		without_gil(stream = pinbuf_stream_open_pieces(pieces.list, pieces.count,
							       finish_options(&how)));
		self = stream_adopt(stream, &how);
	}
	pieces_clear(&pieces);
	return self;
}

static PyMethodDef functions[] = {
	{ "stream", WITH_KEYWORDS(open_stream), KEYWORDS,
	  "stream(file, ranges=None, " STREAM_SIGNATURE ")\n--\n\n"
	  "Read a file, or each (offset, size) of it, ahead of the caller through a few buffers." },
	{ "stream_pieces", WITH_KEYWORDS(open_pieces), KEYWORDS,
	  "stream_pieces(pieces, " STREAM_SIGNATURE ")\n--\n\n"
	  "Read pieces of many files as stream() does. A chunk's range is the number of its piece." },
	{},
};

int add_stream(PyObject *module)
{
	chunk_type = PyStructSequence_NewType(&chunk_description);
	if (!chunk_type || PyModule_AddType(module, chunk_type) ||
	    PyModule_AddType(module, &stream_type))
		return -1;
	return PyModule_AddFunctions(module, functions);
}
