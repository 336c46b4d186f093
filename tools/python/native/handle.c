// SPDX-License-Identifier: MIT
/* What streams and slot pools have in common: closing, and waits that Ctrl-C can end. */
#include "native.h"

/* Takes over @object, or raises from errno if it is NULL. */
PyObject *handle_new(PyTypeObject *type, void *object, void (*destroy)(void *object))
{
	struct handle *handle;

	if (!object)
		return raise_error(errno);
	handle = (struct handle *)type->tp_alloc(type, 0);
	if (!handle) {
		destroy(object);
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

/* Threads that were waiting at a fork do not exist in the child. */
static unsigned int *waiters_of(struct handle *handle)
{
	pid_t pid = getpid();

	if (handle->waiters_pid != pid)
		handle->waiters = 0;
	handle->waiters_pid = pid;
	return &handle->waiters;
}

static void destroy_object(struct handle *handle)
{
	void *object = handle->object;

	handle->object = NULL;
	without_gil(handle->destroy(object));
}

static void destroy_if_unused(struct handle *handle)
{
	if (handle->closed && handle->object && !*waiters_of(handle))
		destroy_object(handle);
}

/* Waits in short turns. Returns what the call did; a negative result comes with an exception. */
int handle_wait(PyObject *self, const struct waiting *how, int64_t timeout_ns, void *context)
{
	struct handle *handle = (struct handle *)self;
	int64_t left = timeout_ns == PINBUF_FOREVER ? INT64_MAX : timeout_ns;
	int result;

	do {
		int64_t turn = Py_MIN(left, SIGNAL_CHECK_NS);
		void *object = PyErr_CheckSignals() ? NULL : handle_get(self);

		if (!object)
			return -1;
		left -= turn;
		++*waiters_of(handle);
		without_gil(result = how->call(object, turn, context));
		--*waiters_of(handle);
		destroy_if_unused(handle);
	} while (result == -ETIMEDOUT && left);

	if (result == -ETIMEDOUT)
		raise_text(ETIMEDOUT, how->timed_out);
	else if (result < 0)
		raise_error(result);
	return result;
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
		release_memory(destroy_object(handle));
	Py_TYPE(self)->tp_free(self);
}
