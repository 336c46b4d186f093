// SPDX-License-Identifier: MIT
/* What pinbuf.torch needs of a GPU that torch cannot give it. */
#include "native.h"

#include <dlfcn.h>

#include "../pinbuf/torch/allocator.h"

#define CU_EVENT_BLOCKING_SYNC 1
#define CU_EVENT_DISABLE_TIMING 2
#define CUDA_ERROR_NOT_FOUND 500

/* Calls the driver that is open as "cuda", by the name that cuda.h resolves to. */
#define CU(name, types, ...)                                     \
	({                                                       \
		int(*call) types = dlsym(cuda, #name);           \
		call ? call(__VA_ARGS__) : CUDA_ERROR_NOT_FOUND; \
	})

/*
 * Synchronising a context spins, as its flags belong to the program. Since CUDA 12.5 an event can
 * stand for all of its streams, and a wait for that event can sleep.
 */
static int sleep_on_event(void *cuda, void *context)
{
	void *event;
	int result = CU(cuEventCreate, (void **, unsigned int), &event,
			CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING);

	if (result)
		return result;
	result = CU(cuCtxRecordEvent, (void *, void *), context, event);
	if (!result)
		result = CU(cuEventSynchronize, (void *), event);
	CU(cuEventDestroy_v2, (void *), event);
	return result;
}

static int sleep_on_gpu(void *cuda, int ordinal)
{
	int result, device = 0;
	void *context = NULL;

	result = CU(cuDeviceGet, (int *, int), &device, ordinal);
	if (!result)
		result = CU(cuDevicePrimaryCtxRetain, (void **, int), &context, device);
	if (result)
		return result;
	result = CU(cuCtxPushCurrent_v2, (void *), context);
	if (!result) {
		result = sleep_on_event(cuda, context);
		CU(cuCtxPopCurrent_v2, (void **), &context);
	}
	CU(cuDevicePrimaryCtxRelease_v2, (int), device);
	return result;
}

static PyObject *wait_for_cuda(PyObject *module, PyObject *args)
{
	static void *cuda;
	int ordinal, result = CUDA_ERROR_NOT_FOUND;

	if (!PyArg_ParseTuple(args, "i", &ordinal))
		return NULL;
	cuda = cuda ?: dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
	if (cuda)
		without_gil(result = sleep_on_gpu(cuda, ordinal));
	return PyBool_FromLong(!result);
}

static PyObject *gpu_refusal(PyObject *module, PyObject *unused)
{
	return PyLong_FromLong(pinbuf_gpu_refusal());
}

static PyObject *install_allocator(PyObject *module, PyObject *args)
{
	void (*install)(const struct allocator_library *library);
	const char *path;
	int cpu, strict;
	void *allocator;

	if (!PyArg_ParseTuple(args, "ypp", &path, &cpu, &strict))
		return NULL;
	allocator = dlopen(path, RTLD_NOW);
	install = allocator ? dlsym(allocator, "pinbuf_torch_install") : NULL;
	if (!install)
		return PyErr_Format(PyExc_RuntimeError, "%s; remove that file", dlerror());
	install(&(struct allocator_library){
		.heap_alloc = pinbuf_heap_alloc,
		.free = pinbuf_free,
		.heap_trim = pinbuf_heap_trim,
		.last_error = pinbuf_last_error,
		.gpu_refusal = pinbuf_gpu_refusal,
		.pinned_heap = pinbuf_default_heap(PINBUF_MEMORY_SHARED),
		.cpu_heap = cpu ? pinbuf_default_heap(PINBUF_MEMORY_PRIVATE) : NULL,
		.strict = strict,
	});
	Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
	{ "wait_for_cuda", wait_for_cuda, METH_VARARGS,
	  "Sleep until a GPU's work so far has ended. False if its driver cannot, or it failed." },
	{ "gpu_refusal", gpu_refusal, METH_NOARGS,
	  "The driver's error for the last region that it has refused, or 0." },
	{ "install_allocator", install_allocator, METH_VARARGS,
	  "Put what was built from torch/allocator.cpp behind torch's allocators." },
	{},
};

int add_gpu(PyObject *module)
{
	return PyModule_AddFunctions(module, functions);
}
