// SPDX-License-Identifier: MIT
/* The one way in for arrays: by the buffer protocol, from torch, or else by DLPack. */
#include "torch.h"

/* Offers a tensor through the buffer protocol. */
struct imported {
	PyVarObject base;
	PyObject *holder; /* a storage of torch's, or a capsule that is never consumed */
	Py_buffer view;
	char format[8];
	Py_ssize_t numbers[]; /* the shape, and then the strides */
};

/* torch calls every tensor writable, even one over a read-only buffer of ours. */
static bool is_read_only(const void *data)
{
	struct pinbuf *owner = pinbuf_owner(data);
	bool read_only = owner && pinbuf_is_read_only(owner);

	pinbuf_unref(owner);
	return read_only;
}

/* Only this extension and a memoryview ask, and they all take a shape, strides and a format. */
static int export_imported(PyObject *self, Py_buffer *view, int flags)
{
	*view = ((struct imported *)self)->view;
	if (flags & PyBUF_WRITABLE && view->readonly)
		PyErr_SetString(PyExc_BufferError,
				"the array is read-only; give one that is writable");
	else if ((flags & PyBUF_C_CONTIGUOUS) == PyBUF_C_CONTIGUOUS &&
		 !PyBuffer_IsContiguous(view, 'C'))
		PyErr_SetString(PyExc_BufferError,
				"the array is not contiguous; give a packed copy");
	else
		view->obj = Py_NewRef(self);
	return view->obj ? 0 : -1;
}

static void free_imported(PyObject *self)
{
	Py_DECREF(((struct imported *)self)->holder);
	Py_TYPE(self)->tp_free(self);
}

static PyBufferProcs protocol = { .bf_getbuffer = export_imported };

static PyTypeObject imported_type = {
	TYPE_HEAD,
	.tp_name = "pinbuf._native.Imported",
	.tp_basicsize = sizeof(struct imported),
	.tp_itemsize = 2 * sizeof(Py_ssize_t),
	.tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
	.tp_dealloc = free_imported,
	.tp_as_buffer = &protocol,
};

/* Items are opaque, but for integers: those may serve as an index. */
static void write_format(struct imported *imported, struct dl_type type)
{
	Py_ssize_t size = imported->view.itemsize;
	const char *codes = type.code == DL_INT ? "-bh-i---q" : "-BH-I---Q";

	if (type.code <= DL_UINT && type.lanes == 1 && size <= 8 && codes[size] != '-')
		memcpy(imported->format, (char[]){ codes[size], 0 }, 2);
	else if (size < 10)
		memcpy(imported->format, (char[]){ '0' + size, 'x', 0 }, 3);
	else
		snprintf(imported->format, sizeof(imported->format), "%dx", (uint16_t)size);
}

static const char *fault_of(const struct dl_tensor *tensor)
{
	unsigned int bits = tensor->dtype.bits * tensor->dtype.lanes;
	int device = tensor->device.device_type;

	if (device != DL_CPU && device != DL_CUDA_HOST && device != DL_ROCM_HOST)
		return "the array is on another device; move it to the CPU first";
	if (!bits || bits % 8 || bits > UINT16_MAX || (unsigned int)tensor->ndim > PyBUF_MAX_NDIM)
		return "the array has items of less than a byte, or over 64 dimensions; view it as bytes";
	for (int i = 0; i < tensor->ndim; i++)
		if (!tensor->shape[i])
			return NULL;
	return tensor->data ? NULL : "the array has items, but no memory";
}

static PyObject *import_layout(PyObject *holder, const struct dl_tensor *tensor, uint64_t flags)
{
	Py_ssize_t item_size = tensor->dtype.bits * tensor->dtype.lanes / 8;
	const char *fault = fault_of(tensor);
	struct imported *imported;
	Py_buffer *view;

	if (fault)
		return PyErr_Format(PyExc_BufferError, "%s", fault);
	imported = PyObject_NewVar(struct imported, &imported_type, tensor->ndim);
	if (!imported)
		return NULL;
	imported->holder = Py_NewRef(holder);
	view = &imported->view;
	*view = (Py_buffer){
		/* Empty tensors have no address, and a memoryview must have one. */
		.buf = tensor->data ? (char *)tensor->data + tensor->byte_offset : (char *)imported,
		.len = item_size,
		.itemsize = item_size,
		.ndim = tensor->ndim,
		.format = imported->format,
		.shape = imported->numbers,
		.strides = imported->numbers + tensor->ndim,
	};
	for (int i = view->ndim - 1; i >= 0; i--) {
		view->shape[i] = tensor->shape[i];
		view->strides[i] = tensor->strides ? tensor->strides[i] * item_size : view->len;
		view->len *= view->shape[i];
	}
	view->readonly = flags & (DL_READ_ONLY | DL_IS_COPIED) || is_read_only(view->buf);
	write_format(imported, tensor->dtype);
	return (PyObject *)imported;
}

static PyObject *import_capsule(PyObject *capsule)
{
	struct dl_versioned *versioned;

	if (PyCapsule_IsValid(capsule, PLAIN))
		return import_layout(capsule, PyCapsule_GetPointer(capsule, PLAIN), 0);
	if (!PyCapsule_IsValid(capsule, VERSIONED))
		return PyErr_Format(PyExc_BufferError, "__dlpack__() gave no tensor");
	versioned = PyCapsule_GetPointer(capsule, VERSIONED);
	if (versioned->version.major != 1)
		return PyErr_Format(PyExc_BufferError, "the array is of a later DLPack than 1");
	return import_layout(capsule, &versioned->dl_tensor, versioned->flags);
}

static PyObject *import_tensor(PyObject *object)
{
	PyObject *ask, *holder, *imported;
	struct torch_tensor tensor;

	if (is_tensor(object)) {
		holder = check_memory(object, &tensor) ? NULL : tensor.storage;
		imported = holder && !check_values(object, &tensor) ?
				   import_layout(holder, &tensor.layout, 0) :
				   NULL;
	} else {
		ask = dlpack_helper("capsule_of");
		holder = ask ? PyObject_CallOneArg(ask, object) : NULL;
		imported = holder ? import_capsule(holder) : NULL;
		Py_XDECREF(ask);
	}
	Py_XDECREF(holder);
	return imported;
}

bool is_array(PyObject *object)
{
	return PyObject_CheckBuffer(object) || is_tensor(object) ||
	       PyObject_HasAttrString(object, "__dlpack__");
}

bool is_plain_bytes(const Py_buffer *view)
{
	return view->ndim == 1 && view->itemsize == 1 && PyBuffer_IsContiguous(view, 'C');
}

PyObject *with_buffer_protocol(PyObject *object)
{
	return PyObject_CheckBuffer(object) ? Py_NewRef(object) : import_tensor(object);
}

int get_any_view(PyObject *object, Py_buffer *view, int flags)
{
	PyObject *array = with_buffer_protocol(object);
	int result = array ? PyObject_GetBuffer(array, view, flags) : -1;

	Py_XDECREF(array);
	return result;
}

/* In a struct format, the names of fields stand between colons. */
static bool holds_objects(const char *format)
{
	bool in_name = false;

	for (; format && *format; format++) {
		in_name ^= *format == ':';
		if (*format == 'O' && !in_name)
			return true;
	}
	return false;
}

/* Never a view of pointers to objects: moving those would crash Python. */
int get_view(PyObject *object, Py_buffer *view, int flags)
{
	if (get_any_view(object, view, flags | PyBUF_FORMAT))
		return -1;
	if (!holds_objects(view->format))
		return 0;
	PyBuffer_Release(view);
	PyErr_SetString(PyExc_TypeError, "the array holds Python objects; give one of plain data");
	return -1;
}

int to_address(PyObject *object, void *address)
{
	Py_buffer view;

	if (PyLong_Check(object)) {
		*(void **)address = PyLong_AsVoidPtr(object);
		return !PyErr_Occurred();
	}
	if (get_any_view(object, &view, PyBUF_STRIDED_RO))
		return 0;
	*(void **)address = view.buf;
	PyBuffer_Release(&view);
	return 1;
}

static PyObject *view_of(PyObject *module, PyObject *object)
{
	PyObject *array = with_buffer_protocol(object);
	PyObject *view = array ? PyMemoryView_FromObject(array) : NULL;

	Py_XDECREF(array);
	return view;
}

static PyMethodDef functions[] = {
	{ "export", dlpack_export_view, METH_VARARGS, "View.__dlpack__()" },
	{ "view_of", view_of, METH_O, "A memoryview of any array, which keeps it in place." },
	{},
};

int add_views(PyObject *module)
{
	return PyType_Ready(&imported_type) ?: PyModule_AddFunctions(module, functions);
}
