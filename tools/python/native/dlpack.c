// SPDX-License-Identifier: MIT
/* Buffers as DLPack tensors. */
#include "native.h"

#if !__has_include(<dlpack/dlpack.h>)
#error "dlpack/dlpack.h is missing; install libdlpack-dev, or add its folder to CPPFLAGS"
#endif
#include <dlpack/dlpack.h>

/* A consumer renames the capsule when it takes the tensor over. */
#define UNCLAIMED "dltensor"

struct exported {
	DLManagedTensor managed;
	int64_t shape;
	int64_t stride;
};

/* Any thread may call this, even after Python has ended, so it touches nothing of Python's. */
static void delete_tensor(DLManagedTensor *managed)
{
	pinbuf_unref(managed->manager_ctx);
	free(managed);
}

static void delete_capsule(PyObject *capsule)
{
	if (PyCapsule_IsValid(capsule, UNCLAIMED))
		delete_tensor(PyCapsule_GetPointer(capsule, UNCLAIMED));
}

static PyObject *capsule_of(struct pinbuf *buf)
{
	void *data = buffer_data(buf);
	struct exported *tensor;
	PyObject *capsule;

	if (!data)
		return NULL;
	if (pinbuf_is_read_only(buf))
		return PyErr_Format(
			PyExc_BufferError,
			"a DLPack tensor cannot be marked read-only; load with map='private', or use numpy.frombuffer()");
	tensor = malloc(sizeof(*tensor));
	if (!tensor)
		return PyErr_NoMemory();
	tensor->shape = pinbuf_size(buf);
	tensor->stride = 1;
	tensor->managed.manager_ctx = pinbuf_ref(buf);
	tensor->managed.deleter = delete_tensor;
	tensor->managed.dl_tensor = (DLTensor){
		.data = data,
		.device = { .device_type = kDLCPU },
		.ndim = 1,
		.dtype = { .code = kDLUInt, .bits = 8, .lanes = 1 },
		.shape = &tensor->shape,
		.strides = &tensor->stride,
	};
	capsule = PyCapsule_New(tensor, UNCLAIMED, delete_capsule);
	if (!capsule)
		delete_tensor(&tensor->managed);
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

/* The tensor is of the kind without a version, which suits every max_version. */
PyObject *dlpack_export(PyObject *self, PyObject *args, PyObject *kwargs)
{
	static const char *const names[] = { "stream", "max_version", "dl_device", "copy", NULL };
	PyObject *stream = Py_None, *device = Py_None, *max_version, *source, *capsule;
	int copy = false;

	if (!parse(args, kwargs, "|$OOOp:__dlpack__", names, &stream, &max_version, &device,
		   &copy) ||
	    check_place(stream, device))
		return NULL;
	source = copy ? PyObject_CallMethod(self, "copy_of", "(O)", self) : Py_NewRef(self);
	if (!source)
		return NULL;
	capsule = capsule_of(buffer_of(source));
	Py_DECREF(source);
	return capsule;
}

PyObject *dlpack_device(PyObject *self, PyObject *unused)
{
	return Py_BuildValue("(ii)", kDLCPU, 0);
}
