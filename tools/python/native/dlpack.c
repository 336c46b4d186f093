// SPDX-License-Identifier: MIT
/* Buffers as DLPack tensors. */
#include "native.h"

#if !__has_include(<dlpack/dlpack.h>)
#error "dlpack/dlpack.h is missing; install libdlpack-dev, or add its folder to CPPFLAGS"
#endif
#include <dlpack/dlpack.h>

/* What DLPack 1.0 added, for older headers such as Debian 12's. */
#ifndef DLPACK_MAJOR_VERSION
#define DLPACK_FLAG_BITMASK_READ_ONLY 1
#define DLPACK_FLAG_BITMASK_IS_COPIED 2

struct DLManagedTensorVersioned {
	struct {
		uint32_t major, minor;
	} version;
	void *manager_ctx;
	void (*deleter)(struct DLManagedTensorVersioned *self);
	uint64_t flags;
	DLTensor dl_tensor;
};
#endif

/* The names of capsules, which a consumer changes when it takes the tensor over. */
#define PLAIN "dltensor"
#define VERSIONED "dltensor_versioned"

struct tensor {
	union {
		DLManagedTensor plain;
		struct DLManagedTensorVersioned versioned;
	};
	struct pinbuf *buf;
	int64_t shape;
	int64_t stride;
};

/* Any thread may call this, even after Python has ended, so it touches nothing of Python's. */
static void delete_tensor(struct tensor *tensor)
{
	pinbuf_unref(tensor->buf);
	free(tensor);
}

static void delete_plain(DLManagedTensor *plain)
{
	delete_tensor(plain->manager_ctx);
}

static void delete_versioned(struct DLManagedTensorVersioned *versioned)
{
	delete_tensor(versioned->manager_ctx);
}

static void delete_capsule(PyObject *capsule)
{
	if (PyCapsule_IsValid(capsule, PLAIN) || PyCapsule_IsValid(capsule, VERSIONED))
		delete_tensor(PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule)));
}

static DLTensor vector_of(struct tensor *tensor, void *data)
{
	return (DLTensor){
		.data = data,
		.device = { .device_type = kDLCPU },
		.ndim = 1,
		.dtype = { .code = kDLUInt, .bits = 8, .lanes = 1 },
		.shape = &tensor->shape,
		.strides = &tensor->stride,
	};
}

static PyObject *capsule_of(struct pinbuf *buf, bool versioned, bool copied)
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
	*tensor = (struct tensor){ .buf = pinbuf_ref(buf), .shape = pinbuf_size(buf), .stride = 1 };
	if (versioned)
		tensor->versioned = (struct DLManagedTensorVersioned){
			.version = { 1, 0 },
			.manager_ctx = tensor,
			.deleter = delete_versioned,
			.flags = (pinbuf_is_read_only(buf) ? DLPACK_FLAG_BITMASK_READ_ONLY : 0) |
				 (copied ? DLPACK_FLAG_BITMASK_IS_COPIED : 0),
			.dl_tensor = vector_of(tensor, data),
		};
	else
		tensor->plain = (DLManagedTensor){ vector_of(tensor, data), tensor, delete_plain };
	capsule = PyCapsule_New(tensor, versioned ? VERSIONED : PLAIN, delete_capsule);
	if (!capsule)
		delete_tensor(tensor);
	return capsule;
}

static int check_place(PyObject *stream, PyObject *device)
{
	int type = kDLCPU, number = 0;

	if (device != Py_None && !PyArg_Parse(device, "(ii)", &type, &number))
		return -1;
	if (stream == Py_None && type == kDLCPU && !number)
		return 0;
	PyErr_SetString(PyExc_BufferError,
			"the bytes are the CPU's; name no stream and no other device");
	return -1;
}

PyObject *dlpack_export(PyObject *self, PyObject *args, PyObject *kwargs)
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
	capsule = capsule_of(buffer_of(source), major >= 1, copy);
	Py_DECREF(source);
	return capsule;
}

PyObject *dlpack_device(PyObject *self, PyObject *unused)
{
	return Py_BuildValue("(ii)", kDLCPU, 0);
}
