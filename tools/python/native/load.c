// SPDX-License-Identifier: MIT
/* Loading files, into new buffers or into the caller's arrays. */
#include "native.h"

/* The keywords that load() and load_ranges() share. */
struct loading {
	struct pinbuf_load_opts opts;
	struct progress progress;
	PyObject *map;
	int pageable, pin, may_change;
};

#define LOAD_NAMES "mode", "map", "alignment", "pageable", "progress", "heap", "pin", "may_change"
#define LOAD_FORMAT "$O&OO&pOO&pp"
#define LOAD_FIELDS(how)                                                                 \
	to_mode, &(how)->opts.mode, &(how)->map, to_size, &(how)->opts.alignment,        \
		&(how)->pageable, &(how)->progress.callback, to_heap, &(how)->opts.heap, \
		&(how)->pin, &(how)->may_change
#define LOAD_SIGNATURE                                                                            \
	"*, mode='read', map='readonly', alignment=0, pageable=False, progress=None, heap=None, " \
	"pin=False, may_change=False"

static int finish_options(struct loading *how)
{
	static const char *const words[] = { "readonly", "private", "shared", NULL };
	static const uint64_t flags[] = { 0, PINBUF_FILE_MAP_PRIVATE, PINBUF_FILE_MAP_SHARED };
	int map = how->map ? choose(how->map, "map", words) : 0;

	if (map < 0)
		return -1;
	if (how->opts.heap && how->opts.mode == PINBUF_FILE_LAZY) {
		PyErr_SetString(PyExc_ValueError,
				"a lazy buffer might outlive its heap; name none");
		return -1;
	}
	how->opts.struct_size = sizeof(how->opts);
	how->opts.flags = flags[map] | (how->pageable ? PINBUF_FILE_PAGEABLE : 0) |
			  (how->pin ? PINBUF_FILE_PIN : 0) |
			  (how->may_change ? PINBUF_FILE_MAY_CHANGE : 0);
	how->opts.progress = on_progress;
	how->opts.context = &how->progress;
	return 0;
}

static PyObject *load(PyObject *module, PyObject *args, PyObject *kwargs)
{
	static const char *const names[] = { "file", "offset", "size", LOAD_NAMES, NULL };
	struct loading how = { .progress = no_progress() };
	size_t offset = 0, size = PINBUF_TO_END;
	PyObject *source, *buffer;
	struct pinbuf *buf;
	struct file file;

	if (!parse(args, kwargs, "O|O&O&" LOAD_FORMAT ":load", names, &source, to_size, &offset,
		   to_size_or_end, &size, LOAD_FIELDS(&how)) ||
	    finish_options(&how) || file_from(source, &file))
		return NULL;
	without_gil(buf = file.path ? pinbuf_load(file.path, offset, size, &how.opts) :
				      pinbuf_load_fd(file.fd, offset, size, &how.opts));
	buffer = buffer_adopt(buf);
	file_clear(&file);
	return buffer;
}

/* Takes over the references; a piece with a dst has none. After a failure, buffer_adopt() drops the rest. */
static PyObject *list_of(struct pinbuf **bufs, size_t count)
{
	PyObject *list = PyErr_Occurred() ? NULL : PyList_New(count);

	for (size_t i = 0; i < count; i++) {
		PyObject *buffer =
			bufs[i] ? buffer_adopt(bufs[i]) : Py_XNewRef(list ? Py_None : NULL);

		if (list && buffer)
			PyList_SET_ITEM(list, i, buffer);
		else
			Py_CLEAR(list);
	}
	return list;
}

static PyObject *load_list(const struct file *file, const struct pinbuf_file_range *ranges,
			   size_t count, const struct pinbuf_load_opts *opts)
{
	struct pinbuf **bufs = PyMem_Calloc(count, sizeof(*bufs));
	PyObject *list;
	int err;

	if (!bufs)
		return PyErr_NoMemory();
	without_gil(err = file->path ? pinbuf_load_ranges(file->path, ranges, count, bufs, opts) :
				       pinbuf_load_ranges_fd(file->fd, ranges, count, bufs, opts));
	list = err ? raise_error(err) : list_of(bufs, count);
	PyMem_Free(bufs);
	return list;
}

static PyObject *load_ranges(PyObject *module, PyObject *args, PyObject *kwargs)
{
	static const char *const names[] = { "file", "ranges", LOAD_NAMES, NULL };
	struct loading how = { .progress = no_progress() };
	PyObject *source, *pairs, *list = NULL;
	struct pinbuf_file_range *ranges;
	struct file file;
	size_t count;

	if (!parse(args, kwargs, "OO|" LOAD_FORMAT ":load_ranges", names, &source, &pairs,
		   LOAD_FIELDS(&how)) ||
	    finish_options(&how) || file_from(source, &file))
		return NULL;
	ranges = parse_ranges(pairs, &count);
	if (ranges)
		list = load_list(&file, ranges, count, &how.opts);
	PyMem_Free(ranges);
	file_clear(&file);
	return list;
}

static PyObject *load_all(const struct pieces *pieces, const struct pinbuf_load_opts *opts)
{
	struct pinbuf **bufs = PyMem_Calloc(pieces->count, sizeof(*bufs));
	PyObject *list;
	int err;

	if (!bufs)
		return PyErr_NoMemory();
	without_gil(err = pinbuf_load_pieces(pieces->list, pieces->count, bufs, opts));
	list = err ? raise_error(err) : list_of(bufs, pieces->count);
	PyMem_Free(bufs);
	return list;
}

static PyObject *load_pieces(PyObject *module, PyObject *args, PyObject *kwargs)
{
	static const char *const names[] = { "pieces", LOAD_NAMES, NULL };
	struct loading how = { .progress = no_progress() };
	PyObject *iterable, *list;
	struct pieces pieces;

	if (!parse(args, kwargs, "O|" LOAD_FORMAT ":load_pieces", names, &iterable,
		   LOAD_FIELDS(&how)) ||
	    finish_options(&how))
		return NULL;
	list = pieces_from(iterable, &pieces) ? NULL : load_all(&pieces, &how.opts);
	pieces_clear(&pieces);
	return list;
}

static PyObject *read_into(PyObject *module, PyObject *args, PyObject *kwargs)
{
	static const char *const names[] = { "file",	 "dst",	       "offset", "mode",
					     "progress", "may_change", NULL };
	struct loading how = { .progress = no_progress() };
	PyObject *source, *dst, *result = NULL;
	size_t offset = 0;
	struct file file;
	Py_buffer view;

	if (!parse(args, kwargs, "OO|O&$O&Op:read_into", names, &source, &dst, to_size, &offset,
		   to_mode, &how.opts.mode, &how.progress.callback, &how.may_change) ||
	    finish_options(&how) || file_from(source, &file))
		return NULL;
	if (!get_view(dst, &view, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE)) {
		struct pinbuf_file_read range = { offset, view.len, view.buf };
		int err;

		without_gil(err = file.path ? pinbuf_read_into(file.path, &range, 1, &how.opts) :
					      pinbuf_read_into_fd(file.fd, &range, 1, &how.opts));
		result = none_or_error(err);
		PyBuffer_Release(&view);
	}
	file_clear(&file);
	return result;
}

static PyMethodDef functions[] = {
	{ "load", WITH_KEYWORDS(load), KEYWORDS,
	  "load(file, offset=0, size=None, " LOAD_SIGNATURE ")\n--\n\n"
	  "Make a buffer of a range of a file." },
	{ "load_ranges", WITH_KEYWORDS(load_ranges), KEYWORDS,
	  "load_ranges(file, ranges, " LOAD_SIGNATURE ")\n--\n\n"
	  "Make a buffer of each (offset, size) of a file." },
	{ "load_pieces", WITH_KEYWORDS(load_pieces), KEYWORDS,
	  "load_pieces(pieces, " LOAD_SIGNATURE ")\n--\n\n"
	  "Read pieces of many files at once. Gives a buffer for each, or None if it has a dst." },
	{ "read_into", WITH_KEYWORDS(read_into), KEYWORDS,
	  "read_into(file, dst, offset=0, *, mode='read', progress=None, may_change=False)\n--\n\n"
	  "Fill an array or a buffer from a file." },
	{},
};

int add_load(PyObject *module)
{
	return PyModule_AddFunctions(module, functions);
}
