// SPDX-License-Identifier: MIT
/* The pinned heap as one of NumPy's memory handlers. NumPy is imported on first use. */
#include "native.h"

/* The first version with handlers. */
#define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
#define NPY_TARGET_VERSION NPY_1_22_API_VERSION
#include <numpy/ndarrayobject.h>

/* NumPy raises a MemoryError of its own, so our reason waits here to become its cause. */
static _Thread_local struct {
	int number;
	char text[512];
} refusal;

static void *noting_refusal(void *block)
{
	if (!block) {
		refusal.number = errno;
		snprintf(refusal.text, sizeof(refusal.text), "%s", pinbuf_last_error());
	}
	return block;
}

static void *array_malloc(void *context, size_t size)
{
	return noting_refusal(pinbuf_malloc(size));
}

static void *array_calloc(void *context, size_t count, size_t size)
{
	return noting_refusal(pinbuf_calloc(count, size));
}

static void *array_realloc(void *context, void *block, size_t size)
{
	return noting_refusal(pinbuf_realloc(block, size));
}

static void array_free(void *context, void *block, size_t size)
{
	pinbuf_free(block);
}

static PyDataMem_Handler handler = {
	.name = "pinbuf",
	.version = 1,
	.allocator = { .malloc = array_malloc,
		       .calloc = array_calloc,
		       .realloc = array_realloc,
		       .free = array_free },
};

static PyObject *set_numpy_handler(PyObject *module, PyObject *capsule)
{
	if (!PyCapsule_GetPointer(capsule, "mem_handler"))
		return NULL;
	if (!PyArray_API && _import_array()) {
		PyArray_API = NULL;
		return NULL;
	}
	return PyDataMem_SetHandler(capsule);
}

static PyObject *raise_numpy_refusal(PyObject *module, PyObject *unused)
{
	int number = refusal.number;

	if (!number)
		Py_RETURN_NONE;
	refusal.number = 0;
	return raise_text(number, refusal.text);
}

static PyMethodDef functions[] = {
	{ "set_numpy_handler", set_numpy_handler, METH_O,
	  "Set the handler of this thread and task, and return the one before." },
	{ "raise_numpy_refusal", raise_numpy_refusal, METH_NOARGS,
	  "Raise why this thread's last array got no memory, once, if there was one." },
	{},
};

int add_numpy(PyObject *module)
{
	PyObject *capsule = PyCapsule_New(&handler, "mem_handler", NULL);
	int result = PyModule_AddObjectRef(module, "numpy_handler", capsule);

	Py_XDECREF(capsule);
	return result ?: PyModule_AddFunctions(module, functions);
}
