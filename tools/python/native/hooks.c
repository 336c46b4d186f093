// SPDX-License-Identifier: MIT
/* Hooks that call Python. pinbuf/_hooks.py keeps each one's object and heap until it is removed. */
#include "native.h"

#include <dlfcn.h>

#define HOOK "pinbuf.hook"

struct event {
	PyObject *hook;
	const char *method;
	const struct pinbuf_region_info *region;
	unsigned long long cookie;
};

/* The method gives a cookie, or -errno. */
static int tell(void *context)
{
	struct event *event = context;
	const struct pinbuf_region_info *region = event->region;
	PyObject *kind, *value, *trace, *result;
	long long number;

	PyErr_Fetch(&kind, &value, &trace);
	result = PyObject_CallMethod(event->hook, event->method, "(NnsN)K",
				     PyLong_FromVoidPtr(region->base), (Py_ssize_t)region->size,
				     pinbuf_guarantee_name(region->guarantee),
				     PyBool_FromLong(region->flags & PINBUF_REGION_READ_ONLY),
				     event->cookie);
	number = result ? PyLong_AsLongLong(result) : -EIO;
	Py_XDECREF(result);
	/* Nothing can be raised through the library, so Ctrl-C has to come again. */
	if (PyErr_ExceptionMatches(PyExc_KeyboardInterrupt))
		PyErr_SetInterrupt();
	else if (PyErr_Occurred())
		PyErr_WriteUnraisable(event->hook);
	PyErr_Restore(kind, value, trace);
	event->cookie = number;
	return Py_MIN(number, 0);
}

static int on_attach(void *hook, const struct pinbuf_region_info *region, uint64_t *cookie)
{
	struct event event = { hook, "_on_attach", region, 0 };
	int err = call_python(tell, &event);

	*cookie = event.cookie;
	return err;
}

static void on_detach(void *hook, const struct pinbuf_region_info *region, uint64_t cookie)
{
	call_python(tell, &(struct event){ hook, "_on_detach", region, cookie });
}

static PyObject *add_hook(PyObject *module, PyObject *args)
{
	struct pinbuf_hook_ops ops = { sizeof(ops), .attach = on_attach, .detach = on_detach };
	struct pinbuf_heap *heap;
	struct pinbuf_hook *hook;
	int pins, in_place;

	if (!PyArg_ParseTuple(args, "O&Opp", to_heap, &heap, &ops.context, &pins, &in_place))
		return NULL;
	if (heap == pinbuf_default_heap(PINBUF_MEMORY_PRIVATE) &&
	    dlsym(RTLD_DEFAULT, "pinbuf_preload_get_enabled"))
		return PyErr_Format(
			PyExc_ValueError,
			"under \"pinbuf run\" this heap serves Python's own malloc(), in which Python cannot run; write the hook in C, or use another heap");
	ops.flags = (pins ? PINBUF_HOOK_PINS : 0) | (in_place ? PINBUF_HOOK_IN_PLACE : 0);
	expect_hooks();
	without_gil(hook = pinbuf_hook_add(heap, &ops));
	return hook ? PyCapsule_New(hook, HOOK, NULL) : raise_error(errno);
}

static PyObject *remove_hook(PyObject *module, PyObject *capsule)
{
	struct pinbuf_hook *hook = PyCapsule_GetPointer(capsule, HOOK);
	int err;

	without_gil(err = pinbuf_hook_remove(hook));
	return none_or_error(err);
}

static PyObject *hook_cookie(PyObject *module, PyObject *args)
{
	struct pinbuf_hook *hook;
	PyObject *capsule;
	uint64_t cookie;
	void *address;

	if (!PyArg_ParseTuple(args, "OO&", &capsule, to_address, &address))
		return NULL;
	hook = PyCapsule_GetPointer(capsule, HOOK);
	if (!hook)
		return NULL;
	return number_or_error(pinbuf_hook_cookie(hook, address, &cookie, NULL) ?: (int64_t)cookie);
}

static PyMethodDef functions[] = {
	{ "add_hook", add_hook, METH_VARARGS, NULL },
	{ "remove_hook", remove_hook, METH_O, NULL },
	{ "hook_cookie", hook_cookie, METH_VARARGS, NULL },
	{},
};

int add_hooks(PyObject *module)
{
	return PyModule_AddFunctions(module, functions);
}
