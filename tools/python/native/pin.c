// SPDX-License-Identifier: MIT
/* pinbuf.Pin: another library's array, pinned where it is. */
#include "native.h"

struct pin {
	PyObject base;
	Py_buffer view;
};

static int pin_view(const Py_buffer *view)
{
	int err;

	if (!view->len)
		return 0;
	if (!PyBuffer_IsContiguous(view, 'A')) {
		PyErr_SetString(PyExc_BufferError,
				"the array has gaps; pin the one that it is a part of");
		return -1;
	}
	without_gil(err = pinbuf_pin(view->buf, view->len));
	if (err)
		raise_error(err);
	return err;
}

static PyObject *pin_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
	static const char *const names[] = { "array", NULL };
	struct pin *pin;
	PyObject *array;

	if (!parse(args, kwargs, "O:pin", names, &array))
		return NULL;
	pin = (struct pin *)type->tp_alloc(type, 0);
	if (pin && (get_any_view(array, &pin->view, PyBUF_STRIDED_RO) || pin_view(&pin->view))) {
		PyBuffer_Release(&pin->view);
		Py_CLEAR(pin);
	}
	return (PyObject *)pin;
}

/* An empty array has no pin, nor has a forked child, so unpinning may fail. */
static void end(PyObject *self)
{
	Py_buffer view = ((struct pin *)self)->view;

	((struct pin *)self)->view.obj = NULL;
	if (view.obj)
		release_memory(pinbuf_unpin(view.buf, view.len));
	PyBuffer_Release(&view);
}

static PyObject *pin_close(PyObject *self, PyObject *unused)
{
	end(self);
	Py_RETURN_NONE;
}

static PyObject *enter(PyObject *self, PyObject *unused)
{
	return Py_NewRef(self);
}

static void dealloc(PyObject *self)
{
	end(self);
	Py_TYPE(self)->tp_free(self);
}

static PyMethodDef methods[] = {
	{ "close", pin_close, METH_NOARGS, "close($self, /)\n--\n\nUnpin the array." },
	{ "__enter__", enter, METH_NOARGS, NULL },
	{ "__exit__", pin_close, METH_VARARGS, NULL },
	{},
};

static PyTypeObject pin_type = {
	TYPE_HEAD,
	.tp_name = "pinbuf.Pin",
	.tp_doc = "Pin(array)\n--\n\n"
		  "From pin(). It keeps the array alive and pinned until it is closed or dropped.",
	.tp_basicsize = sizeof(struct pin),
	.tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
	.tp_new = pin_new,
	.tp_dealloc = dealloc,
	.tp_methods = methods,
};

static PyObject *pin_array(PyObject *module, PyObject *args, PyObject *kwargs)
{
	return pin_new(&pin_type, args, kwargs);
}

static PyMethodDef functions[] = {
	{ "pin", WITH_KEYWORDS(pin_array), KEYWORDS,
	  "pin(array)\n--\n\nPin the pages of a contiguous array or tensor, without a copy." },
	{},
};

int add_pin(PyObject *module)
{
	return PyModule_AddType(module, &pin_type) ?: PyModule_AddFunctions(module, functions);
}
