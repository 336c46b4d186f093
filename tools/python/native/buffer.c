// SPDX-License-Identifier: MIT
/* pinbuf.Buffer: one reference to a struct pinbuf. */
#include "native.h"

struct buffer {
	PyObject base;
	struct pinbuf *buf;
};

static PyTypeObject buffer_type;

PyObject *buffer_adopt_as(PyTypeObject *type, struct pinbuf *buf)
{
	struct buffer *buffer;

	if (!buf)
		return raise_error(errno);
	buffer = PyErr_Occurred() ? NULL : (struct buffer *)type->tp_alloc(type, 0);
	if (!buffer) {
		release_memory(pinbuf_unref(buf));
		return NULL;
	}
	buffer->buf = buf;
	return &buffer->base;
}

PyObject *buffer_adopt(struct pinbuf *buf)
{
	return buffer_adopt_as(&buffer_type, buf);
}

/* NULL, with no exception, for any other object. */
struct pinbuf *buffer_of(PyObject *object)
{
	return PyObject_TypeCheck(object, &buffer_type) ? ((struct buffer *)object)->buf : NULL;
}

int to_buffer(PyObject *object, void *buf)
{
	*(struct pinbuf **)buf = buffer_of(object);
	if (!buffer_of(object))
		PyErr_Format(PyExc_TypeError, "give a pinbuf.Buffer, not %s",
			     Py_TYPE(object)->tp_name);
	return !PyErr_Occurred();
}

void *buffer_data(struct pinbuf *buf)
{
	void *data;

	if (pinbuf_is_loaded(buf))
		data = pinbuf_data(buf);
	else
		without_gil(data = pinbuf_data(buf));
	if (!data)
		raise_error(errno);
	return data;
}

static PyObject *buffer_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
	static const char *const names[] = {
		"size", "alignment", "zeroed", "pageable", "heap", NULL
	};
	struct pinbuf_opts opts = { .struct_size = sizeof(opts) };
	int zeroed = true, pageable = false;
	struct pinbuf *buf;
	size_t size;

	if (!parse(args, kwargs, "O&|$O&ppO&:Buffer", names, to_size, &size, to_size,
		   &opts.alignment, &zeroed, &pageable, to_heap, &opts.heap))
		return NULL;
	opts.flags = (zeroed ? PINBUF_NEW_ZEROED : 0) | (pageable ? PINBUF_NEW_PAGEABLE : 0);
	without_gil(buf = pinbuf_new(size, &opts));
	return buffer_adopt_as(type, buf);
}

static PyObject *copy_of(PyObject *type, PyObject *args, PyObject *kwargs)
{
	static const char *const names[] = { "data", "alignment", "pageable", "heap", NULL };
	struct pinbuf_opts opts = { .struct_size = sizeof(opts) };
	int pageable = false;
	struct pinbuf *buf;
	PyObject *data, *copy;
	Py_buffer view;

	if (!parse(args, kwargs, "O|$O&pO&:copy_of", names, &data, to_size, &opts.alignment,
		   &pageable, to_heap, &opts.heap) ||
	    get_view(data, &view, PyBUF_C_CONTIGUOUS))
		return NULL;
	opts.flags = pageable ? PINBUF_NEW_PAGEABLE : 0;
	without_gil(buf = pinbuf_new_copy(view.buf, view.len, &opts));
	copy = buffer_adopt(buf);
	PyBuffer_Release(&view);
	return copy;
}

static void dealloc(PyObject *self)
{
	release_memory(pinbuf_unref(((struct buffer *)self)->buf));
	Py_TYPE(self)->tp_free(self);
}

static Py_ssize_t length(PyObject *self)
{
	return pinbuf_size(buffer_of(self));
}

static int export_view(PyObject *self, Py_buffer *view, int flags)
{
	struct pinbuf *buf = buffer_of(self);
	void *data = buffer_data(buf);

	view->obj = NULL;
	if (!data)
		return -1;
	return PyBuffer_FillInfo(view, self, data, length(self), pinbuf_is_read_only(buf), flags);
}

static PyObject *item(PyObject *self, Py_ssize_t index)
{
	unsigned char *data;

	if (index < 0 || index >= length(self))
		return PyErr_Format(PyExc_IndexError, "the index is outside the buffer's %zd bytes",
				    length(self));
	data = buffer_data(buffer_of(self));
	return data ? PyLong_FromLong(data[index]) : NULL;
}

static int contains(PyObject *self, PyObject *value)
{
	Py_ssize_t byte = PyLong_Check(value) ? PyNumber_AsSsize_t(value, NULL) : -1;
	PyObject *number;
	void *data;
	int found;

	if (byte >= 0 && byte <= UCHAR_MAX) {
		data = buffer_data(buffer_of(self));
		return data ? !!memchr(data, byte, length(self)) : -1;
	}
	/* Anything else may still equal a byte, as 7.0 does. */
	for (byte = 0, found = 0; !found && byte <= UCHAR_MAX; byte++) {
		number = PyLong_FromSsize_t(byte);
		found = PyObject_RichCompareBool(number, value, Py_EQ);
		found = found > 0 ? contains(self, number) : found;
		Py_DECREF(number);
	}
	return found;
}

static PyObject *subscript(PyObject *self, PyObject *key)
{
	Py_ssize_t start, stop, step, size;

	if (!PySlice_Check(key)) {
		start = PyNumber_AsSsize_t(key, PyExc_IndexError);
		if (PyErr_Occurred())
			return NULL;
		return item(self, start < 0 ? start + length(self) : start);
	}
	if (PySlice_Unpack(key, &start, &stop, &step))
		return NULL;
	if (step != 1)
		return PyErr_Format(
			PyExc_ValueError,
			"a buffer has no gaps; for a step of %zd, slice a memoryview of it", step);
	size = PySlice_AdjustIndices(length(self), &start, &stop, step);
	return buffer_adopt_as(Py_TYPE(self), pinbuf_slice(buffer_of(self), start, size));
}

static int assign(PyObject *self, PyObject *key, PyObject *value)
{
	PyObject *view = PyMemoryView_FromObject(self);
	int result;

	if (!view)
		return -1;
	if (value && PySlice_Check(key)) {
		PyObject *array = with_buffer_protocol(value);

		result = array ? PyObject_SetItem(view, key, array) : -1;
		Py_XDECREF(array);
	} else {
		result = value ? PyObject_SetItem(view, key, value) : PyObject_DelItem(view, key);
	}
	Py_DECREF(view);
	return result;
}

static PyObject *compare(PyObject *self, PyObject *other, int operation)
{
	Py_buffer view;
	void *data;
	bool equal;

	if ((operation != Py_EQ && operation != Py_NE) ||
	    !(buffer_of(other) || PyBytes_Check(other) || PyByteArray_Check(other)))
		Py_RETURN_NOTIMPLEMENTED;
	data = buffer_data(buffer_of(self));
	if (!data || PyObject_GetBuffer(other, &view, PyBUF_SIMPLE))
		return NULL;
	equal = view.len == length(self) && !memcmp(data, view.buf, view.len);
	PyBuffer_Release(&view);
	return PyBool_FromLong(equal == (operation == Py_EQ));
}

static PyObject *describe(PyObject *self)
{
	struct pinbuf *buf = buffer_of(self);

	return PyUnicode_FromFormat("<pinbuf.Buffer of %zd bytes, %s, %s>", length(self),
				    pinbuf_kind_name(pinbuf_kind_of(buf)),
				    pinbuf_guarantee_name(pinbuf_guarantee_of(buf)));
}

static PyObject *reduce(PyObject *self, PyObject *unused)
{
	PyObject *bytes = PyBytes_FromObject(self);

	if (!bytes)
		return NULL;
	return Py_BuildValue("N(N)", PyObject_GetAttrString((PyObject *)&buffer_type, "copy_of"),
			     bytes);
}

static PyObject *call_slowly(PyObject *self, int (*call)(struct pinbuf *buf))
{
	struct pinbuf *buf = buffer_of(self);
	int result;

	without_gil(result = call(buf));
	return none_or_error(result);
}

static PyObject *fetch(PyObject *self, PyObject *unused)
{
	return call_slowly(self, pinbuf_fetch);
}

static PyObject *lock(PyObject *self, PyObject *unused)
{
	return call_slowly(self, pinbuf_map_lock);
}

static PyObject *unlock(PyObject *self, PyObject *unused)
{
	return call_slowly(self, pinbuf_map_unlock);
}

static PyObject *typed_view(PyObject *self, PyObject *args, PyObject *kwargs)
{
	PyObject *type = dlpack_helper("View");
	PyObject *bound = type ? PyMethod_New(type, self) : NULL;
	PyObject *array = bound ? PyObject_Call(bound, args, kwargs) : NULL;

	Py_XDECREF(bound);
	Py_XDECREF(type);
	return array;
}

static PyObject *get_address(PyObject *self, void *unused)
{
	void *data = buffer_data(buffer_of(self));

	return data ? PyLong_FromVoidPtr(data) : NULL;
}

static PyObject *get_guarantee(PyObject *self, void *unused)
{
	return PyUnicode_FromString(pinbuf_guarantee_name(pinbuf_guarantee_of(buffer_of(self))));
}

static PyObject *get_kind(PyObject *self, void *unused)
{
	return PyUnicode_FromString(pinbuf_kind_name(pinbuf_kind_of(buffer_of(self))));
}

static PyObject *get_readonly(PyObject *self, void *unused)
{
	return PyBool_FromLong(pinbuf_is_read_only(buffer_of(self)));
}

static PyObject *get_loaded(PyObject *self, void *unused)
{
	return PyBool_FromLong(pinbuf_is_loaded(buffer_of(self)));
}

static PyMethodDef methods[] = {
	{ "copy_of", WITH_KEYWORDS(copy_of), KEYWORDS | METH_CLASS,
	  "copy_of($type, data, *, alignment=0, pageable=False, heap=None)\n--\n\n"
	  "Make a buffer with a copy of some contiguous bytes." },
	{ "view", WITH_KEYWORDS(typed_view), KEYWORDS,
	  "view($self, dtype, shape=-1)\n--\n\nSee the bytes as an array, without a copy." },
	{ "fetch", fetch, METH_NOARGS, "fetch($self, /)\n--\n\nLoad a lazy buffer now." },
	{ "lock", lock, METH_NOARGS,
	  "lock($self, /)\n--\n\nRead a map's pages in, and keep them in memory." },
	{ "unlock", unlock, METH_NOARGS, "unlock($self, /)\n--\n\nUndo lock()." },
	{ "__dlpack__", WITH_KEYWORDS(dlpack_export), KEYWORDS,
	  "Export the bytes as a vector of uint8, without a copy." },
	{ "__dlpack_device__", dlpack_device, METH_NOARGS, "Say that the bytes are the CPU's." },
	{ "__reduce__", reduce, METH_NOARGS, "Pickle a copy of the bytes." },
	{},
};

static PyGetSetDef properties[] = {
	{ "address", get_address, .doc = "Where the first byte is." },
	{ "guarantee", get_guarantee, .doc = "'pinned', 'locked' or 'pageable'." },
	{ "kind", get_kind, .doc = "What holds the bytes, such as 'heap', 'map' or 'slice'." },
	{ "readonly", get_readonly, .doc = "Whether the bytes cannot be written." },
	{ "loaded", get_loaded, .doc = "False for a lazy buffer before its first use." },
	{},
};

static PySequenceMethods sequence = { .sq_length = length,
				      .sq_item = item,
				      .sq_contains = contains };
static PyMappingMethods mapping = { length, subscript, assign };
static PyBufferProcs protocol = { .bf_getbuffer = export_view };

static PyTypeObject buffer_type = {
	TYPE_HEAD,
	.tp_name = "pinbuf.Buffer",
	.tp_doc =
		"Buffer(size, *, alignment=0, zeroed=True, pageable=False, heap=None)\n--\n\n"
		"Pinned bytes of a fixed length. Slices and views share them, and keep them alive.",
	.tp_basicsize = sizeof(struct buffer),
	.tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
	.tp_new = buffer_new,
	.tp_dealloc = dealloc,
	.tp_repr = describe,
	.tp_richcompare = compare,
	.tp_hash = PyObject_HashNotImplemented,
	.tp_iter = PySeqIter_New,
	.tp_as_sequence = &sequence,
	.tp_as_mapping = &mapping,
	.tp_as_buffer = &protocol,
	.tp_methods = methods,
	.tp_getset = properties,
};

int add_buffer(PyObject *module)
{
	return PyModule_AddType(module, &buffer_type);
}
