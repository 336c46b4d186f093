// SPDX-License-Identifier: MIT
/* Buffers as DLPack tensors. */
#include "native.h"

#include "dlpack.h"

struct tensor {
	union {
		struct dl_plain plain;
		struct dl_versioned versioned;
	};
	struct pinbuf *buf;
	int64_t shape[PyBUF_MAX_NDIM];
	int64_t strides[PyBUF_MAX_NDIM];
};

/* Any thread may call this, even after Python has ended, so it touches no object. */
static void delete_tensor(struct tensor *tensor)
{
	release_memory(pinbuf_unref(tensor->buf));
	free(tensor);
}

static void delete_plain(struct dl_plain *plain)
{
	delete_tensor(plain->manager_ctx);
}

static void delete_versioned(struct dl_versioned *versioned)
{
	delete_tensor(versioned->manager_ctx);
}

static void delete_capsule(PyObject *capsule)
{
	if (PyCapsule_IsValid(capsule, PLAIN) || PyCapsule_IsValid(capsule, VERSIONED))
		delete_tensor(PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule)));
}

static struct dl_tensor packed(struct tensor *tensor, void *data, const struct dl_tensor *layout)
{
	struct dl_tensor array = *layout;
	uint64_t items = 1;

	for (int i = layout->ndim - 1; i >= 0; i--) {
		tensor->shape[i] = layout->shape[i];
		tensor->strides[i] = items;
		items *= layout->shape[i];
	}
	array.data = data;
	array.device.device_type = DL_CPU;
	array.shape = tensor->shape;
	array.strides = tensor->strides;
	return array;
}

static PyObject *capsule_of(struct pinbuf *buf, const struct dl_tensor *layout, bool versioned,
			    bool copied)
{
	void *data = buffer_data(buf);
	struct tensor *tensor;
	PyObject *capsule;

	if (!data)
		return NULL;
	if (pinbuf_is_read_only(buf) && !versioned)
		return PyErr_Format(
			PyExc_BufferError,
			"DLPack before 1.0 has no read-only tensors; load with map='private', or use numpy.frombuffer()");
	tensor = malloc(sizeof(*tensor));
	if (!tensor)
		return PyErr_NoMemory();
	*tensor = (struct tensor){ .buf = pinbuf_ref(buf) };
	if (versioned)
		tensor->versioned = (struct dl_versioned){
			.version = { 1, 0 },
			.manager_ctx = tensor,
			.deleter = delete_versioned,
			.flags = (pinbuf_is_read_only(buf) ? DL_READ_ONLY : 0) |
				 (copied ? DL_IS_COPIED : 0),
			.dl_tensor = packed(tensor, data, layout),
		};
	else
		tensor->plain =
			(struct dl_plain){ packed(tensor, data, layout), tensor, delete_plain };
	capsule = PyCapsule_New(tensor, versioned ? VERSIONED : PLAIN, delete_capsule);
	if (!capsule)
		delete_tensor(tensor);
	return capsule;
}

static int check_place(PyObject *stream, PyObject *device)
{
	int type = DL_CPU, number = 0;

	if (device != Py_None && !PyArg_Parse(device, "(ii)", &type, &number))
		return -1;
	if (stream == Py_None && type == DL_CPU && !number)
		return 0;
	PyErr_SetString(PyExc_BufferError,
			"the bytes are the CPU's; name no stream and no other device");
	return -1;
}

static PyObject *export_as(PyObject *self, const struct dl_tensor *layout, PyObject *args,
			   PyObject *kwargs)
{
	static const char *const names[] = { "stream", "max_version", "dl_device", "copy", NULL };
	PyObject *stream = Py_None, *device = Py_None, *version = Py_None, *source, *capsule;
	int copy = false, major = 0, minor;

	if (!parse(args, kwargs, "|$OOOp:__dlpack__", names, &stream, &version, &device, &copy) ||
	    check_place(stream, device))
		return NULL;
	if (version != Py_None && !PyArg_Parse(version, "(ii)", &major, &minor))
		return NULL;
	source = copy ? PyObject_CallMethod(self, "copy_of", "(O)", self) : Py_NewRef(self);
	if (!source)
		return NULL;
	capsule = capsule_of(buffer_of(source), layout, major >= 1, copy);
	Py_DECREF(source);
	return capsule;
}

PyObject *dlpack_export(PyObject *self, PyObject *args, PyObject *kwargs)
{
	int64_t size = pinbuf_size(buffer_of(self));
	struct dl_tensor bytes = { .ndim = 1, .dtype = { DL_UINT, 8, 1 }, .shape = &size };

	return export_as(self, &bytes, args, kwargs);
}

/* For pinbuf.View, which has checked that the shape fills the buffer. */
PyObject *dlpack_export_view(PyObject *module, PyObject *args)
{
	int64_t shape[PyBUF_MAX_NDIM];
	struct dl_tensor layout = { .dtype.lanes = 1, .shape = shape };
	PyObject *buffer, *sizes, *kwargs, *none, *capsule;

	if (!PyArg_ParseTuple(args, "ObbO!O!", &buffer, &layout.dtype.code, &layout.dtype.bits,
			      &PyTuple_Type, &sizes, &PyDict_Type, &kwargs))
		return NULL;
	if (!buffer_of(buffer) || PyTuple_GET_SIZE(sizes) > PyBUF_MAX_NDIM)
		return PyErr_Format(PyExc_BufferError, "give a Buffer and at most 64 dimensions");
	for (; layout.ndim < PyTuple_GET_SIZE(sizes); layout.ndim++)
		if (!PyArg_Parse(PyTuple_GET_ITEM(sizes, layout.ndim), "L", &shape[layout.ndim]))
			return NULL;
	none = PyTuple_New(0);
	capsule = none ? export_as(buffer, &layout, none, kwargs) : NULL;
	Py_XDECREF(none);
	return capsule;
}

/* A name from pinbuf/_dlpack.py. */
PyObject *dlpack_helper(const char *name)
{
	static PyObject *helpers;

	helpers = helpers ?: PyImport_ImportModule("pinbuf._dlpack");
	return helpers ? PyObject_GetAttrString(helpers, name) : NULL;
}

PyObject *dlpack_device(PyObject *self, PyObject *unused)
{
	return Py_BuildValue("(ii)", DL_CPU, 0);
}
