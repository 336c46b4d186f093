// SPDX-License-Identifier: MIT
/* What pinbuf.safetensors needs in C: a descriptor that closes itself, and packing a slice. */
#include "native.h"

struct descriptor {
	PyObject base;
	int fd;
};

static int fd_of(PyObject *self)
{
	return ((struct descriptor *)self)->fd;
}

static PyObject *descriptor_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
	struct descriptor *descriptor;
	int fd;

	if (!PyArg_ParseTuple(args, "i:Descriptor", &fd))
		return NULL;
	descriptor = (struct descriptor *)type->tp_alloc(type, 0);
	if (descriptor)
		descriptor->fd = fd;
	else
		close(fd);
	return (PyObject *)descriptor;
}

static void descriptor_dealloc(PyObject *self)
{
	/* The last close of a removed file frees its blocks, which takes a while. */
	without_gil(close(fd_of(self)));
	Py_TYPE(self)->tp_free(self);
}

static PyObject *descriptor_fileno(PyObject *self, PyObject *unused)
{
	return PyLong_FromLong(fd_of(self));
}

static PyObject *descriptor_identify(PyObject *self, PyObject *unused)
{
	struct pinbuf_file_id id = { .struct_size = sizeof(id) };
	int err;

	without_gil(err = pinbuf_identify(fd_of(self), &id));
	if (err)
		return raise_error(err);
	return Py_BuildValue("KKK", (unsigned long long)id.file, (unsigned long long)id.version,
			     (unsigned long long)id.key);
}

static PyMethodDef descriptor_methods[] = {
	{ "fileno", descriptor_fileno, METH_NOARGS, "fileno($self, /)\n--\n\nIts number." },
	{ "identify", descriptor_identify, METH_NOARGS,
	  "identify($self, /)\n--\n\nThe file, version and key of pinbuf_identify()." },
	{},
};

static PyTypeObject descriptor_type = {
	TYPE_HEAD,
	.tp_name = "pinbuf._native.Descriptor",
	.tp_doc = "Descriptor(fd, /)\n--\n\nTakes over a descriptor, and closes it when it dies.",
	.tp_basicsize = sizeof(struct descriptor),
	.tp_flags = Py_TPFLAGS_DEFAULT,
	.tp_new = descriptor_new,
	.tp_dealloc = descriptor_dealloc,
	.tp_methods = descriptor_methods,
};

static bool add_span(size_t *span, size_t count, size_t step)
{
	size_t more;

	return count && !__builtin_mul_overflow(count - 1, step, &more) &&
	       !__builtin_add_overflow(*span, more, span);
}

static PyObject *pack(PyObject *module, PyObject *args)
{
	size_t shape[PINBUF_MAX_DIMS], strides[PINBUF_MAX_DIMS], run, span, size, dims;
	struct pinbuf *dst, *src;
	PyObject *loops;
	bool fits;
	int err;

	if (!PyArg_ParseTuple(args, "O&O&O&O!:pack", to_buffer, &dst, to_buffer, &src, to_size,
			      &run, &PyTuple_Type, &loops))
		return NULL;
	dims = PyTuple_GET_SIZE(loops);
	fits = dims <= PINBUF_MAX_DIMS && !pinbuf_is_read_only(dst);
	span = size = run;
	for (size_t i = 0; fits && i < dims; i++) {
		if (!PyArg_Parse(PyTuple_GET_ITEM(loops, dims - 1 - i), "(O&O&)", to_size,
				 &shape[i], to_size, &strides[i]))
			return NULL;
		fits = add_span(&span, shape[i], strides[i]) &&
		       !__builtin_mul_overflow(size, shape[i], &size);
	}
	if (!fits || span > pinbuf_size(src) || size > pinbuf_size(dst))
		return PyErr_Format(PyExc_ValueError, "the loops %R do not suit the buffers",
				    loops);
	without_gil(err = pinbuf_copy_strided(pinbuf_data(dst), NULL, pinbuf_data(src),
					      (const ptrdiff_t *)strides, shape, dims, run));
	return none_or_error(err);
}

static PyMethodDef functions[] = {
	{ "pack", pack, METH_VARARGS,
	  "pack(dst, src, run, loops, /)\n--\n\n"
	  "Copy the runs that some (count, step) reach, the innermost first, to the start of dst." },
	{},
};

int add_checkpoint(PyObject *module)
{
	return PyModule_AddType(module, &descriptor_type) ||
	       PyModule_AddFunctions(module, functions);
}
