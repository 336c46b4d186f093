// SPDX-License-Identifier: MIT
/* Loading and saving. */
#include "native.h"

struct progress {
	PyObject *callback;
	int64_t next_check;
};

/* Runs without the GIL, on the thread that made the call, where its exception then waits. */
static int on_progress(uint64_t done, uint64_t total, void *context)
{
	struct progress *progress = context;
	PyGILState_STATE gil;
	int failed;

	/* Taking the GIL can cost milliseconds, so signals alone seldom get it. */
	if (progress->callback == Py_None && now_ns() < progress->next_check)
		return 0;
	gil = PyGILState_Ensure();
	failed = PyErr_Occurred() || PyErr_CheckSignals();
	if (!failed && progress->callback != Py_None) {
		PyObject *result =
			PyObject_CallFunction(progress->callback, "KN", (unsigned long long)done,
					      total == PINBUF_UNLIMITED ?
						      Py_NewRef(Py_None) :
						      PyLong_FromUnsignedLongLong(total));

		failed = !result;
		Py_XDECREF(result);
	}
	PyGILState_Release(gil);
	progress->next_check = now_ns() + SIGNAL_CHECK_NS;
	return failed;
}

static struct progress no_progress(void)
{
	return (struct progress){ Py_None, now_ns() + SIGNAL_CHECK_NS };
}

/* The keywords that load() and load_ranges() share. */
struct loading {
	struct pinbuf_load_opts opts;
	struct progress progress;
	PyObject *map;
	int pageable;
};

#define LOAD_NAMES "mode", "map", "alignment", "pageable", "progress"
#define LOAD_FORMAT "$O&OO&pO"
#define LOAD_FIELDS(how)                                                          \
	to_mode, &(how)->opts.mode, &(how)->map, to_size, &(how)->opts.alignment, \
		&(how)->pageable, &(how)->progress.callback
#define LOAD_SIGNATURE "*, mode='read', map='readonly', alignment=0, pageable=False, progress=None"

static int finish_options(struct loading *how)
{
	static const char *const words[] = { "readonly", "private", "shared", NULL };
	static const uint64_t flags[] = { 0, PINBUF_FILE_MAP_PRIVATE, PINBUF_FILE_MAP_SHARED };
	int map = how->map ? choose(how->map, "map", words) : 0;

	if (map < 0)
		return -1;
	how->opts.struct_size = sizeof(how->opts);
	how->opts.flags = flags[map] | (how->pageable ? PINBUF_FILE_PAGEABLE : 0);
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

/* Takes over the references. After a failure, buffer_adopt() drops the rest. */
static PyObject *list_of(struct pinbuf **bufs, size_t count)
{
	PyObject *list = PyErr_Occurred() ? NULL : PyList_New(count);

	for (size_t i = 0; i < count; i++) {
		PyObject *buffer = buffer_adopt(bufs[i]);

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

static PyObject *read_into(PyObject *module, PyObject *args, PyObject *kwargs)
{
	static const char *const names[] = { "file", "dst", "offset", "mode", "progress", NULL };
	struct loading how = { .progress = no_progress() };
	PyObject *source, *dst, *result = NULL;
	size_t offset = 0;
	struct file file;
	Py_buffer view;

	if (!parse(args, kwargs, "OO|O&$O&O:read_into", names, &source, &dst, to_size, &offset,
		   to_mode, &how.opts.mode, &how.progress.callback) ||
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

/* A Buffer goes as it is, so that a lazy one stays unloaded; anything else is wrapped. */
static struct pinbuf *part_from(PyObject *object, Py_buffer *view)
{
	struct pinbuf *buf = pinbuf_ref(buffer_of(object));

	if (buf || get_view(object, view, PyBUF_C_CONTIGUOUS))
		return buf;
	buf = pinbuf_wrap(view->buf, view->len, NULL, NULL);
	if (!buf)
		raise_error(errno);
	return buf;
}

static PyObject *save_parts(const struct file *file, PyObject *const *parts, size_t count,
			    const struct pinbuf_save_opts *opts)
{
	struct pinbuf **bufs = PyMem_Calloc(count, sizeof(*bufs));
	Py_buffer *views = PyMem_Calloc(count, sizeof(*views));
	PyObject *result = NULL;
	size_t made;
	int err;

	if (!bufs || !views)
		PyErr_NoMemory();
	for (made = 0; bufs && views && made < count && !PyErr_Occurred(); made++)
		bufs[made] = part_from(parts[made], &views[made]);
	if (!PyErr_Occurred()) {
		without_gil(err = file->path ? pinbuf_save(file->path, bufs, count, opts) :
					       pinbuf_save_fd(file->fd, PINBUF_AT_POSITION, bufs,
							      count, opts));
		result = none_or_error(err);
	}
	while (made--) {
		pinbuf_unref(bufs[made]);
		PyBuffer_Release(&views[made]);
	}
	PyMem_Free(views);
	PyMem_Free(bufs);
	return result;
}

/* What a file object has buffered must come before our bytes. */
static int flush(PyObject *target)
{
	PyObject *result;

	if (!PyObject_HasAttrString(target, "flush"))
		return 0;
	result = PyObject_CallMethod(target, "flush", NULL);
	Py_XDECREF(result);
	return result ? 0 : -1;
}

static PyObject *save(PyObject *module, PyObject *args, PyObject *kwargs)
{
	static const char *const names[] = { "", "direct", "progress", NULL };
	struct progress progress = no_progress();
	struct pinbuf_save_opts opts = { .struct_size = sizeof(opts),
					 .progress = on_progress,
					 .context = &progress };
	PyObject *first = PyTuple_GetSlice(args, 0, 1), *target, *result;
	int direct = false, parsed;
	struct file file;

	parsed = first &&
		 parse(first, kwargs, "O|$pO:save", names, &target, &direct, &progress.callback);
	Py_XDECREF(first);
	if (!parsed || flush(target) || file_from(target, &file))
		return NULL;
	opts.mode = direct ? PINBUF_FILE_DIRECT : PINBUF_FILE_BUFFERED;
	result = save_parts(&file, PySequence_Fast_ITEMS(args) + 1, PyTuple_GET_SIZE(args) - 1,
			    &opts);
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
	{ "read_into", WITH_KEYWORDS(read_into), KEYWORDS,
	  "read_into(file, dst, offset=0, *, mode='read', progress=None)\n--\n\n"
	  "Fill an array or a buffer from a file." },
	{ "save", WITH_KEYWORDS(save), KEYWORDS,
	  "save(file, /, *parts, direct=False, progress=None)\n--\n\n"
	  "Replace a path atomically with some bytes, or write them to an open file." },
	{},
};

int add_files(PyObject *module)
{
	return PyModule_AddFunctions(module, functions);
}
