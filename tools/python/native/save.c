// SPDX-License-Identifier: MIT
/* Any arrays into a file. pinbuf/_save.py gives these calls their signatures. */
#include "native.h"

struct saving {
	struct progress progress; /* first, as on_progress() gets the same context */
	PyObject *parts;
	struct pinbuf **bufs;
	size_t *sizes;
	Py_buffer *views;
};

/* A Buffer goes as it is, so that a lazy one stays unloaded; any other array is wrapped. */
static void take_part(struct saving *saving, size_t index)
{
	PyObject *part = PyTuple_GET_ITEM(saving->parts, index), *fill;
	Py_buffer *view = &saving->views[index];

	if (PyTuple_Check(part)) {
		PyArg_ParseTuple(part, "O&O;a part that is a tuple must be (size, fill)", to_size,
				 &saving->sizes[index], &fill);
		return;
	}
	saving->bufs[index] = pinbuf_ref(buffer_of(part));
	if (saving->bufs[index] || get_view(part, view, PyBUF_C_CONTIGUOUS))
		return;
	saving->bufs[index] = pinbuf_wrap(view->buf, view->len, NULL, NULL);
	if (!saving->bufs[index])
		raise_error(errno);
}

static int fill_part(size_t index, struct pinbuf *buf, void *context)
{
	struct saving *saving = context;

	return on_fill(buf, PyTuple_GET_ITEM(PyTuple_GET_ITEM(saving->parts, index), 1));
}

static PyObject *write_parts(const struct file *file, struct pinbuf **bufs, size_t count,
			     const struct pinbuf_save_opts *opts, bool later)
{
	struct pinbuf_fence *fence;
	int err;

	if (later) {
		without_gil(fence = pinbuf_save_async(file->path, bufs, count, opts));
		return fence_adopt(fence);
	}
	without_gil(err = file->path ?
				  pinbuf_save(file->path, bufs, count, opts) :
				  pinbuf_save_fd(file->fd, PINBUF_AT_POSITION, bufs, count, opts));
	return none_or_error(err);
}

static PyObject *save_parts(const struct file *file, struct saving *saving,
			    struct pinbuf_save_opts *opts, bool later)
{
	size_t count = PyTuple_GET_SIZE(saving->parts), taken = 0;
	PyObject *result = NULL;

	saving->bufs = PyMem_Calloc(count, sizeof(*saving->bufs));
	saving->views = PyMem_Calloc(count, sizeof(*saving->views));
	saving->sizes = PyMem_Calloc(count, sizeof(*saving->sizes));
	opts->sizes = saving->sizes;
	if (!saving->bufs || !saving->views || !saving->sizes)
		PyErr_NoMemory();
	else
		while (taken < count && !PyErr_Occurred())
			take_part(saving, taken++);
	if (!PyErr_Occurred())
		result = write_parts(file, saving->bufs, count, opts, later);
	while (taken--) {
		pinbuf_unref(saving->bufs[taken]);
		PyBuffer_Release(&saving->views[taken]);
	}
	PyMem_Free(saving->sizes);
	PyMem_Free(saving->views);
	PyMem_Free(saving->bufs);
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

static PyObject *save(PyObject *module, PyObject *args)
{
	struct saving saving = { .progress = no_progress() };
	struct pinbuf_save_opts opts = { sizeof(opts), .context = &saving, .fill = fill_part };
	int later, direct, overwrite, follows, pageable;
	PyObject *target, *result;
	struct file file;

	if (!PyArg_ParseTuple(args, "OO!pppppO&O:save", &target, &PyTuple_Type, &saving.parts,
			      &later, &direct, &overwrite, &follows, &pageable, to_heap, &opts.heap,
			      &saving.progress.callback) ||
	    flush(target) || file_from(target, &file))
		return NULL;
	opts.progress = later ? NULL : on_progress;
	opts.mode = direct ? PINBUF_FILE_DIRECT : PINBUF_FILE_BUFFERED;
	opts.flags = (overwrite ? PINBUF_FILE_OVERWRITE : 0) |
		     (follows ? 0 : PINBUF_FILE_REPLACE_LINK) |
		     (pageable ? PINBUF_FILE_PAGEABLE : 0);
	result = save_parts(&file, &saving, &opts, later);
	file_clear(&file);
	return result;
}

static PyObject *wait_for_saves(PyObject *module, PyObject *args)
{
	const char *path;

	if (!PyArg_ParseTuple(args, "y:wait_for_saves", &path))
		return NULL;
	without_gil(pinbuf_wait_for_saves(path));
	Py_RETURN_NONE;
}

static void exit_with_failure(void)
{
	exit(EXIT_FAILURE);
}

/* An exit handler in Python cannot set the status. This one runs when Python has shut down. */
static PyObject *fail_at_exit(PyObject *module, PyObject *unused)
{
	if (Py_AtExit(exit_with_failure))
		exit_with_failure();
	Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
	{ "save", save, METH_VARARGS, NULL },
	{ "wait_for_saves", wait_for_saves, METH_VARARGS, NULL },
	{ "fail_at_exit", fail_at_exit, METH_NOARGS, NULL },
	{},
};

int add_save(PyObject *module)
{
	return PyModule_AddFunctions(module, functions);
}
