// SPDX-License-Identifier: MIT
/* What the library's objects have in common: closing, and the one wait, which Ctrl-C can end. */
#include "native.h"

/* Takes over @object, or raises from errno if it is NULL. */
PyObject *handle_new(PyTypeObject *type, void *object, void (*destroy)(void *object))
{
	struct handle *handle;

	if (!object)
		return raise_error(errno);
	handle = (struct handle *)type->tp_alloc(type, 0);
	if (!handle) {
		release_memory(destroy(object));
		return NULL;
	}
	handle->object = object;
	handle->destroy = destroy;
	return &handle->base;
}

/* The object is good until the GIL is let go or Python code runs. */
void *handle_get(PyObject *self)
{
	struct handle *handle = (struct handle *)self;

	if (!handle->closed)
		return handle->object;
	PyErr_Format(PyExc_ValueError, "this %s is closed", Py_TYPE(self)->tp_name);
	return NULL;
}

/* The object of a handle that is never closed, or NULL for None. Returns as a converter does. */
int to_object(PyObject *object, PyTypeObject *type, void *pointer)
{
	bool fits = PyObject_TypeCheck(object, type);

	*(void **)pointer = fits ? handle_get(object) : NULL;
	if (fits || object == Py_None)
		return 1;
	PyErr_Format(PyExc_TypeError, "give a pinbuf%s, not %R", strrchr(type->tp_name, '.'),
		     object);
	return 0;
}

/* Threads that were waiting at a fork do not exist in the child. */
static unsigned int *waiters_of(struct handle *handle)
{
	pid_t pid = getpid();

	if (handle->waiters_pid != pid)
		handle->waiters = 0;
	handle->waiters_pid = pid;
	return &handle->waiters;
}

static void destroy_if_unused(struct handle *handle)
{
	void *object = handle->object;

	if (!handle->closed || !object || *waiters_of(handle))
		return;
	handle->object = NULL;
	without_gil(handle->destroy(object));
}

static int wait_once(struct handle *handle, const struct waiting *how, int64_t turn, void *context)
{
	void *object = handle ? handle->object : NULL;
	int result;

	if (handle)
		++*waiters_of(handle);
	without_gil(result = how->call(object, turn, context));
	if (handle) {
		--*waiters_of(handle);
		destroy_if_unused(handle);
	}
	return result;
}

/* @self is a handle, or NULL. Returns what the call did; a negative result has an exception. */
int wait_for(PyObject *self, const struct waiting *how, int64_t timeout_ns, void *context)
{
	uint64_t longest = how->sees_signals ? UINT64_MAX : SIGNAL_CHECK_NS;
	int64_t start = now_ns(), left = timeout_ns, turn;
	bool again;
	int result;

	do {
		if (PyErr_Occurred() || PyErr_CheckSignals() || (self && !handle_get(self)))
			return -1;
		turn = Py_MIN((uint64_t)left, longest);
		result = wait_once((struct handle *)self, how, turn, context);
		again = how->sees_signals ? result == -EINTR : result == -ETIMEDOUT && turn != left;
		if (again && left != PINBUF_FOREVER)
			left = Py_MAX(timeout_ns - (now_ns() - start), 0);
	} while (again);

	if (result == -ETIMEDOUT && how->timed_out)
		raise_text(ETIMEDOUT, how->timed_out);
	else if (result < 0)
		raise_error(result);
	return result;
}

/* wait(timeout=None) */
PyObject *wait_method(PyObject *self, const struct waiting *how, PyObject *args, PyObject *kwargs)
{
	static const char *const names[] = { "timeout", NULL };
	int64_t timeout_ns = PINBUF_FOREVER;

	if (!parse(args, kwargs, "|O&:wait", names, to_timeout, &timeout_ns))
		return NULL;
	return none_or_error(wait_for(self, how, timeout_ns, NULL));
}

PyObject *handle_close(PyObject *self, PyObject *unused)
{
	struct handle *handle = (struct handle *)self;

	handle->closed = true;
	destroy_if_unused(handle);
	Py_RETURN_NONE;
}

PyObject *handle_enter(PyObject *self, PyObject *unused)
{
	return handle_get(self) ? Py_NewRef(self) : NULL;
}

PyObject *handle_closed(PyObject *self, void *unused)
{
	return PyBool_FromLong(((struct handle *)self)->closed);
}

void handle_dealloc(PyObject *self)
{
	struct handle *handle = (struct handle *)self;

	if (handle->object)
		release_memory(handle->destroy(handle->object));
	Py_TYPE(self)->tp_free(self);
}
