// SPDX-License-Identifier: MIT
/* pinbuf.save(): any arrays into a file. */
#include "native.h"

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

static PyObject *write_now(const struct file *file, struct pinbuf **bufs, size_t count,
			   const struct pinbuf_save_opts *opts)
{
	int err;

	without_gil(err = file->path ?
				  pinbuf_save(file->path, bufs, count, opts) :
				  pinbuf_save_fd(file->fd, PINBUF_AT_POSITION, bufs, count, opts));
	return none_or_error(err);
}

static PyObject *write_later(const struct file *file, struct pinbuf **bufs, size_t count,
			     const struct pinbuf_save_opts *opts)
{
	struct pinbuf_fence *fence;

	without_gil(fence = pinbuf_save_async(file->path, bufs, count, opts));
	return fence_adopt(fence);
}

static PyObject *save_parts(const struct file *file, PyObject *const *parts, size_t count,
			    const struct pinbuf_save_opts *opts, bool later)
{
	struct pinbuf **bufs = PyMem_Calloc(count, sizeof(*bufs));
	Py_buffer *views = PyMem_Calloc(count, sizeof(*views));
	PyObject *result = NULL;
	size_t made;

	if (!bufs || !views)
		PyErr_NoMemory();
	for (made = 0; bufs && views && made < count && !PyErr_Occurred(); made++)
		bufs[made] = part_from(parts[made], &views[made]);
	if (!PyErr_Occurred())
		result = (later ? write_later : write_now)(file, bufs, count, opts);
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

static PyObject *save_arguments(PyObject *args, PyObject *kwargs, bool later)
{
	static const char *const names[] = {
		"", "direct", "progress", "overwrite", "pageable", NULL
	};
	struct progress progress = no_progress();
	struct pinbuf_save_opts opts = { .struct_size = sizeof(opts),
					 .progress = later ? NULL : on_progress,
					 .context = &progress };
	PyObject *first = PyTuple_GetSlice(args, 0, 1), *target, *result;
	int direct = false, overwrite = false, pageable = false, parsed;
	struct file file;

	parsed = first && parse(first, kwargs, "O|$pOpp:save", names, &target, &direct,
				&progress.callback, &overwrite, &pageable);
	Py_XDECREF(first);
	if (!parsed || flush(target) || file_from(target, &file))
		return NULL;
	opts.mode = direct ? PINBUF_FILE_DIRECT : PINBUF_FILE_BUFFERED;
	opts.flags =
		(overwrite ? PINBUF_FILE_OVERWRITE : 0) | (pageable ? PINBUF_FILE_PAGEABLE : 0);
	result = save_parts(&file, PySequence_Fast_ITEMS(args) + 1, PyTuple_GET_SIZE(args) - 1,
			    &opts, later);
	file_clear(&file);
	return result;
}

static PyObject *save(PyObject *module, PyObject *args, PyObject *kwargs)
{
	return save_arguments(args, kwargs, false);
}

static PyObject *start_save(PyObject *module, PyObject *args, PyObject *kwargs)
{
	return save_arguments(args, kwargs, true);
}

static PyMethodDef functions[] = {
	{ "start_save", WITH_KEYWORDS(start_save), KEYWORDS, "Start a save() to a path." },
	{ "save", WITH_KEYWORDS(save), KEYWORDS,
	  "save(file, /, *parts, direct=False, progress=None, overwrite=False)\n--\n\n"
	  "Replace a path atomically with some bytes, or write them to an open file." },
	{},
};

int add_save(PyObject *module)
{
	return PyModule_AddFunctions(module, functions);
}
