// SPDX-License-Identifier: MIT
/* The base of pinbuf.Queue, and the plans that it takes. */
#include "native.h"

#define PLAN "pinbuf.plan"

static void drop_plan(PyObject *capsule)
{
	struct pinbuf_plan *plan = PyCapsule_GetPointer(capsule, PLAN);

	release_memory(pinbuf_plan_unref(plan));
}

PyObject *plan_adopt(struct pinbuf_plan *plan)
{
	PyObject *capsule = plan ? PyCapsule_New(plan, PLAN, drop_plan) : raise_error(errno);

	if (!capsule)
		pinbuf_plan_unref(plan);
	return capsule;
}

static void destroy_queue(void *queue)
{
	pinbuf_queue_destroy(queue);
}

static PyObject *queue_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
	return handle_new(type, pinbuf_queue_create(NULL), destroy_queue);
}

/* Never freed, since a copy may still run while Python shuts down. */
static PyObject *busy_queues;

/* The views are filed here, so that Ctrl-C cannot come between the start of a copy and that. */
static PyObject *submit(PyObject *self, PyObject *args)
{
	struct pinbuf_submit_opts opts = { .struct_size = sizeof(opts) };
	struct pinbuf_queue *queue = handle_get(self);
	PyObject *capsule, *views, *pending, *copy, *filed;
	struct pinbuf_fence *fence;
	struct pinbuf_plan *plan;

	if (!PyArg_ParseTuple(args, "OO&OO", &capsule, to_fence, &opts.after, &views, &pending))
		return NULL;
	plan = PyCapsule_GetPointer(capsule, PLAN);
	if (!plan)
		return NULL;
	without_gil(fence = pinbuf_queue_submit(queue, plan, &opts));
	copy = fence_adopt(fence);
	filed = copy ? PyObject_CallMethod(pending, "append", "((OO))", copy, views) : NULL;
	if (!filed || PySet_Add(busy_queues, self))
		Py_CLEAR(copy);
	Py_XDECREF(filed);
	return copy;
}

static int wait_for_copies(void *queue, int64_t timeout_ns, void *unused)
{
	return pinbuf_queue_wait(queue, timeout_ns);
}

static PyObject *queue_wait(PyObject *self, PyObject *args, PyObject *kwargs)
{
	static const struct waiting waiting = { .call = wait_for_copies };

	return wait_method(self, &waiting, args, kwargs);
}

static PyMethodDef methods[] = {
	{ "_submit_plan", submit, METH_VARARGS, "Queue a plan, after a fence or None." },
	{ "wait", WITH_KEYWORDS(queue_wait), KEYWORDS, "Wait for the copies so far." },
	{},
};

static PyTypeObject queue_type = {
	HANDLE_TYPE("Queue"),
	.tp_new = queue_new,
	.tp_methods = methods,
};

int add_queue(PyObject *module)
{
	busy_queues = PySet_New(NULL);
	return PyModule_AddObjectRef(module, "busy_queues", busy_queues) ?:
		       PyModule_AddType(module, &queue_type);
}
