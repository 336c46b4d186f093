// SPDX-License-Identifier: MIT
/* The base of pinbuf.Fence. */
#include "native.h"

static PyTypeObject fence_type;

static void drop_fence(void *fence)
{
	pinbuf_fence_unref(fence);
}

PyObject *fence_adopt(struct pinbuf_fence *fence)
{
	return handle_new(&fence_type, fence, drop_fence);
}

/* A Fence, or None. */
int to_fence(PyObject *object, void *fence)
{
	return to_object(object, &fence_type, fence);
}

static PyObject *fence_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
	static const char *const names[] = { NULL };

	if (type->tp_init == fence_type.tp_init && !parse(args, kwargs, ":Fence", names))
		return NULL;
	return handle_new(type, pinbuf_fence_new(), drop_fence);
}

static PyObject *same_as(PyObject *type, PyObject *other)
{
	struct pinbuf_fence *fence;

	if (!to_fence(other, &fence))
		return NULL;
	return handle_new((PyTypeObject *)type, pinbuf_fence_ref(fence), drop_fence);
}

static PyObject *done(PyObject *self, PyObject *unused)
{
	return PyBool_FromLong(pinbuf_fence_poll(handle_get(self)) != -EINPROGRESS);
}

static int wait_for_end(void *fence, int64_t timeout_ns, void *unused)
{
	return pinbuf_fence_wait(fence, timeout_ns);
}

static PyObject *fence_wait(PyObject *self, PyObject *args, PyObject *kwargs)
{
	static const struct waiting waiting = { .call = wait_for_end };

	return wait_method(self, &waiting, args, kwargs);
}

static PyObject *get_fd(PyObject *self, PyObject *unused)
{
	return number_or_error(pinbuf_fence_fd(handle_get(self)));
}

static PyObject *fence_signal(PyObject *self, PyObject *args, PyObject *kwargs)
{
	static const char *const names[] = { "error", NULL };
	struct pinbuf_fence *fence = handle_get(self);
	int error = 0, err;

	if (!parse(args, kwargs, "|i:signal", names, &error))
		return NULL;
	if (error < 0 || error >= 4096)
		return PyErr_Format(PyExc_ValueError, "the error is %d; give 0 or an errno", error);
	without_gil(err = pinbuf_fence_signal(fence, -error));
	return none_or_error(err);
}

static PyObject *keep(PyObject *self, PyObject *args, PyObject *kwargs)
{
	static const char *const names[] = { "buffer", NULL };
	struct pinbuf *buf;

	if (!parse(args, kwargs, "O&:keep", names, to_buffer, &buf))
		return NULL;
	return none_or_error(pinbuf_fence_keep(handle_get(self), buf));
}

static PyMethodDef methods[] = {
	{ "_of", same_as, METH_O | METH_CLASS, "The same fence, as an object of this class." },
	{ "done", done, METH_NOARGS,
	  "done($self, /)\n--\n\nTell whether the work has ended, well or badly." },
	{ "wait", WITH_KEYWORDS(fence_wait), KEYWORDS,
	  "wait($self, timeout=None)\n--\n\n"
	  "Wait for the end, and raise the work's OSError if it failed." },
	{ "fileno", get_fd, METH_NOARGS,
	  "fileno($self, /)\n--\n\n"
	  "A descriptor that is readable from the end on. The fence owns it." },
	{ "signal", WITH_KEYWORDS(fence_signal), KEYWORDS,
	  "signal($self, error=0)\n--\n\nEnd the work: well, or with an errno." },
	{ "keep", WITH_KEYWORDS(keep), KEYWORDS,
	  "keep($self, buffer)\n--\n\nKeep a buffer's bytes from being reused until the end." },
	{},
};

static PyTypeObject fence_type = {
	HANDLE_TYPE("Fence"),
	.tp_new = fence_new,
	.tp_methods = methods,
};

int add_fence(PyObject *module)
{
	return PyModule_AddType(module, &fence_type);
}
