// SPDX-License-Identifier: MIT
/* The pinned heap as one of NumPy's memory handlers. */
#include "native.h"

/*
 * NumPy's PyDataMem_Handler, and one entry of its table of calls. They are the same from 1.22
 * through 2, while a build against the headers of NumPy 1 would refuse NumPy 2.
 */
struct handler {
	char name[127];
	uint8_t version;
	void *context;
	void *(*malloc)(void *context, size_t size);
	void *(*calloc)(void *context, size_t count, size_t size);
	void *(*realloc)(void *context, void *block, size_t size);
	void (*free)(void *context, void *block, size_t size);
};

struct numpy_calls {
	void *others[304];
	PyObject *(*set_handler)(PyObject *capsule);
};

/* NumPy raises a MemoryError of its own, so our reason waits here to become its cause. */
static _Thread_local struct {
	int number;
	char text[512];
} refusal;

/* Another thread may hold up the heap in a hook, which waits for the GIL or for a GPU. */
static _Atomic(bool) has_hooks;

void expect_hooks(void)
{
	has_hooks = true;
}

/* Getting the GIL back can take milliseconds, which is too long for every small temporary. */
static struct absence leave_for(size_t size)
{
	return has_hooks || size >= 1 << 20 ? leave_python() : (struct absence){};
}

static void *noting_refusal(struct absence absence, void *block)
{
	if (!block) {
		refusal.number = errno;
		snprintf(refusal.text, sizeof(refusal.text), "%s", pinbuf_last_error());
	}
	return_to_python(absence);
	return block;
}

static void *array_malloc(void *context, size_t size)
{
	struct absence absence = leave_for(size);

	return noting_refusal(absence, pinbuf_malloc(size));
}

static void *array_calloc(void *context, size_t count, size_t size)
{
	struct absence absence = leave_for(count * size);

	return noting_refusal(absence, pinbuf_calloc(count, size));
}

static void *array_realloc(void *context, void *block, size_t size)
{
	struct absence absence = leave_for(size);

	return noting_refusal(absence, pinbuf_realloc(block, size));
}

static void array_free(void *context, void *block, size_t size)
{
	struct absence absence = leave_for(size);

	if (may_release())
		pinbuf_free(block);
	return_to_python(absence);
}

static struct handler handler = {
	.name = "pinbuf",
	.version = 1,
	.malloc = array_malloc,
	.calloc = array_calloc,
	.realloc = array_realloc,
	.free = array_free,
};

static PyObject *set_numpy_handler(PyObject *module, PyObject *args)
{
	struct numpy_calls *calls;
	PyObject *table, *capsule;

	if (!PyArg_ParseTuple(args, "OO", &table, &capsule) ||
	    !PyCapsule_GetPointer(capsule, "mem_handler"))
		return NULL;
	calls = PyCapsule_GetPointer(table, NULL);
	return calls ? calls->set_handler(capsule) : NULL;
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
	{ "set_numpy_handler", set_numpy_handler, METH_VARARGS,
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
	has_hooks = getenv("PINBUF_REGISTER");
	return result ?: PyModule_AddFunctions(module, functions);
}
