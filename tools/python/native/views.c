// SPDX-License-Identifier: MIT
/* The one way in for arrays: by the buffer protocol, from torch, or else by DLPack. */
#include "torch.h"

/* Offers a tensor through the buffer protocol. */
struct imported {
	PyObject base;
	PyObject *holder; /* a storage of torch's, or a capsule that is never consumed */
	Py_buffer view;
	Py_ssize_t shape[PyBUF_MAX_NDIM];
	Py_ssize_t strides[PyBUF_MAX_NDIM];
	char format[16];
};

/* Only a memoryview asks, which takes any layout and checks what its own users ask for. */
static int export_imported(PyObject *self, Py_buffer *view, int flags)
{
	*view = ((struct imported *)self)->view;
	view->obj = Py_NewRef(self);
	return 0;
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
	.tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
	.tp_dealloc = free_imported,
	.tp_as_buffer = &protocol,
};

/* torch calls every tensor writable, even one over a read-only buffer of ours. */
static bool is_read_only(const void *data)
{
	struct pinbuf *owner = pinbuf_owner(data);
	bool read_only = owner && pinbuf_is_read_only(owner);

	pinbuf_unref(owner);
	return read_only;
}

/* Items are opaque, but for integers: those may serve as an index. */
static void write_format(struct imported *imported, struct dl_type type)
{
	Py_ssize_t size = imported->view.itemsize;
	const char *codes = type.code == DL_INT ? "-bh-i---q" : "-BH-I---Q";

	if (type.code <= DL_UINT && type.lanes == 1 && size <= 8 && codes[size] != '-')
		snprintf(imported->format, sizeof(imported->format), "%c", codes[size]);
	else
		snprintf(imported->format, sizeof(imported->format), "%zdx", size);
}

static const char *describe(struct imported *imported, const struct dl_tensor *tensor,
			    uint64_t flags)
{
	int device = tensor->device.device_type;
	unsigned int bits = tensor->dtype.bits * tensor->dtype.lanes;
	Py_buffer *view = &imported->view;

	if (device != DL_CPU && device != DL_CUDA_HOST && device != DL_ROCM_HOST)
		return "the array is on another device; move it to the CPU first";
	if (!bits || bits % 8 || (unsigned int)tensor->ndim > PyBUF_MAX_NDIM)
		return "the array has items of less than a byte, or over 64 dimensions; view it as bytes";
	*view = (Py_buffer){
		.buf = (char *)tensor->data + tensor->byte_offset,
		.len = bits / 8,
		.itemsize = bits / 8,
		.ndim = tensor->ndim,
		.format = imported->format,
		.shape = imported->shape,
		.strides = imported->strides,
	};
	for (int i = view->ndim - 1; i >= 0; i--) {
		view->shape[i] = tensor->shape[i];
		view->strides[i] =
			tensor->strides ? tensor->strides[i] * view->itemsize : view->len;
		view->len *= view->shape[i];
	}
	if (view->len && !tensor->data)
		return "the array has items, but no memory";
	/* Empty tensors have no address, and a memoryview must have one. */
	view->buf = view->buf ?: imported;
	view->readonly = flags & (DL_READ_ONLY | DL_IS_COPIED) || is_read_only(view->buf);
	write_format(imported, tensor->dtype);
	return NULL;
}

static const char *unpack(struct imported *imported)
{
	struct dl_versioned *versioned;

	if (PyCapsule_IsValid(imported->holder, PLAIN))
		return describe(imported, PyCapsule_GetPointer(imported->holder, PLAIN), 0);
	if (!PyCapsule_IsValid(imported->holder, VERSIONED))
		return "__dlpack__() gave no tensor";
	versioned = PyCapsule_GetPointer(imported->holder, VERSIONED);
	if (versioned->version.major != 1)
		return "the array is of a later DLPack than 1";
	return describe(imported, &versioned->dl_tensor, versioned->flags);
}

static PyObject *holder_of(PyObject *object, struct torch_tensor *tensor)
{
	PyObject *helpers, *capsule;

	if (is_tensor(object))
		return read_tensor(object, tensor) ? NULL : tensor->storage;
	helpers = PyImport_ImportModule("pinbuf._dlpack");
	capsule = helpers ? PyObject_CallMethod(helpers, "capsule_of", "(O)", object) : NULL;
	Py_XDECREF(helpers);
	return capsule;
}

static PyObject *import_tensor(PyObject *object)
{
	struct torch_tensor tensor;
	PyObject *holder = holder_of(object, &tensor), *view;
	struct imported *imported = holder ? PyObject_New(struct imported, &imported_type) : NULL;
	const char *fault;

	if (!imported) {
		Py_XDECREF(holder);
		return NULL;
	}
	imported->holder = holder;
	fault = is_tensor(object) ? describe(imported, &tensor.layout, 0) : unpack(imported);
	view = fault ? PyErr_Format(PyExc_BufferError, "%s", fault) :
		       PyMemoryView_FromObject(&imported->base);
	Py_DECREF(imported);
	return view;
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

static PyObject *view_of(PyObject *module, PyObject *object)
{
	return PyObject_CheckBuffer(object) ? PyMemoryView_FromObject(object) :
					      import_tensor(object);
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

static PyObject *check_array(PyObject *module, PyObject *object)
{
	return PyBool_FromLong(is_array(object));
}

static PyMethodDef functions[] = {
	{ "is_array", check_array, METH_O, "Tell an array from a list of them." },
	{ "export", dlpack_export_view, METH_VARARGS, "View.__dlpack__()" },
	{ "view_of", view_of, METH_O, "A memoryview of any array, which keeps it in place." },
	{},
};

int add_views(PyObject *module)
{
	return PyType_Ready(&imported_type) ?: PyModule_AddFunctions(module, functions);
}
