// SPDX-License-Identifier: MIT
/* The base of pinbuf.Heap. */
#include "native.h"

static PyTypeObject heap_type;

/* A Heap, or None for the default. */
int to_heap(PyObject *object, void *heap)
{
	return to_object(object, &heap_type, heap);
}

/* The region flags for a node, which may be None, and for huge pages; or -1. */
int placement(PyObject *wish, bool huge, uint64_t *node)
{
	if (wish != Py_None && !to_unsigned(wish, node))
		return -1;
	return (wish == Py_None ? 0 : PINBUF_REGION_NODE_STRICT) | (huge ? PINBUF_REGION_HUGE : 0);
}

static void destroy_heap(void *heap)
{
	pinbuf_heap_destroy(heap, NULL, NULL);
}

static PyObject *heap_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
	static const char *const names[] = { "name",	    "private", "limit", "max_region",
					     "idle_limit",  "inherit", "huge",	"node",
					     "best_effort", "pin",     NULL };
	struct pinbuf_heap_opts opts = { .struct_size = sizeof(opts), .name = "python" };
	int private = false, inherit = true, huge = false, best_effort = false, pin = true, flags;
	size_t limit = 0, max_region = 0, idle_limit = 0;
	struct pinbuf_heap *heap;
	PyObject *node = Py_None;

	if (!parse(args, kwargs, "|s$pO&O&O&ppOpp:Heap", names, &opts.name, &private, to_size,
		   &limit, to_size, &max_region, to_size, &idle_limit, &inherit, &huge, &node,
		   &best_effort, &pin))
		return NULL;
	flags = placement(node, huge, &opts.node);
	if (flags < 0)
		return NULL;
	opts.memory = private ? PINBUF_MEMORY_PRIVATE : PINBUF_MEMORY_SHARED;
	opts.flags = flags | (inherit ? 0 : PINBUF_REGION_NO_INHERIT) |
		     (best_effort ? PINBUF_REGION_BEST_EFFORT : 0) |
		     (pin ? 0 : PINBUF_REGION_NO_PIN);
	opts.limit = limit;
	opts.max_region = max_region;
	opts.idle_limit = idle_limit;
	without_gil(heap = pinbuf_heap_create(&opts));
	return handle_new(type, heap, destroy_heap);
}

static PyObject *default_heap(PyObject *type, PyObject *private)
{
	enum pinbuf_memory memory =
		private == Py_True ? PINBUF_MEMORY_PRIVATE : PINBUF_MEMORY_SHARED;

	return handle_new((PyTypeObject *)type, pinbuf_default_heap(memory), destroy_heap);
}

static PyObject *register_gpu(PyObject *self, PyObject *args, PyObject *kwargs)
{
	static const char *const names[] = { "gpu", "optional", NULL };
	static const char *const words[] = {
		[PINBUF_GPU_AUTO] = "auto",
		[PINBUF_GPU_CUDA] = "cuda",
		[PINBUF_GPU_HIP] = "hip",
		NULL,
	};
	struct pinbuf_heap *heap = handle_get(self);
	PyObject *word = NULL;
	int gpu, optional = false, err;

	if (!parse(args, kwargs, "|O$p:register_gpu", names, &word, &optional))
		return NULL;
	gpu = word ? choose(word, "the GPU", words) : PINBUF_GPU_AUTO;
	if (gpu < 0)
		return NULL;
	gpu |= optional ? PINBUF_GPU_OPTIONAL : 0;
	expect_hooks();
	without_gil(err = pinbuf_hook_add_gpu(heap, gpu) ? 0 : -errno);
	return none_or_error(err == -EEXIST ? 0 : err);
}

static PyObject *reserve(PyObject *self, PyObject *args, PyObject *kwargs)
{
	static const char *const names[] = { "size", NULL };
	struct pinbuf_heap *heap = handle_get(self);
	size_t size;
	int err;

	if (!parse(args, kwargs, "O&:reserve", names, to_size, &size))
		return NULL;
	without_gil(err = pinbuf_heap_reserve(heap, size));
	return none_or_error(err);
}

static PyObject *trim(PyObject *self, PyObject *unused)
{
	struct pinbuf_heap *heap = handle_get(self);
	size_t bytes;

	without_gil(bytes = pinbuf_heap_trim(heap));
	return PyLong_FromSize_t(bytes);
}

static PyMethodDef methods[] = {
	{ "_default", default_heap, METH_O | METH_CLASS,
	  "A default heap: the private one, or not." },
	{ "register_gpu", WITH_KEYWORDS(register_gpu), KEYWORDS,
	  "register_gpu($self, gpu='auto', *, optional=False)\n--\n\n"
	  "Register the heap's memory with a GPU's driver, for good. ENODEV if there is no GPU.\n"
	  "With optional, what the driver refuses is used unregistered." },
	{ "reserve", WITH_KEYWORDS(reserve), KEYWORDS,
	  "reserve($self, size)\n--\n\nAdd memory ahead of need." },
	{ "trim", trim, METH_NOARGS,
	  "trim($self, /)\n--\n\n"
	  "Give idle and reserved memory back to the kernel, and return how many bytes." },
	{},
};

static PyTypeObject heap_type = {
	HANDLE_TYPE("Heap"),
	.tp_doc = "Heap(name='python', *, private=False, limit=0, max_region=0, idle_limit=0, "
		  "inherit=True, huge=False, node=None, best_effort=False, pin=True)\n--\n\n"
		  "The base of pinbuf.Heap.",
	.tp_new = heap_new,
	.tp_methods = methods,
};

int add_heap(PyObject *module)
{
	return PyModule_AddType(module, &heap_type);
}
