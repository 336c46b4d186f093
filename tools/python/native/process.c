// SPDX-License-Identifier: MIT
/* What concerns the whole process: settings, statistics, lookup and its modules' names. */
#include "native.h"

#include <dlfcn.h>

static PyStructSequence_Field block_fields[] = {
	{ "address", "Where its first byte is." },
	{ "size", "The bytes that were asked for." },
	{ "guarantee", "'pinned', 'locked' or 'pageable'." },
	{ "kind", "What holds it, such as 'heap' or 'map'." },
	{},
};

static PyStructSequence_Desc block_description = {
	.name = "pinbuf.Block",
	.doc = "A live block, from lookup().",
	.fields = block_fields,
	.n_in_sequence = sizeof(block_fields) / sizeof(*block_fields) - 1,
};

static PyStructSequence_Field room_fields[] = {
	{ "bytes", "About the largest buffer that the kernel would grant now, under every limit." },
	{ "limited_by", "The limit that bounds it, in words." },
	{ "memory_bytes", "The same for ordinary memory." },
	{ "cgroup_limit", "The lowest limit of this process's cgroups, or None." },
	{},
};

static PyStructSequence_Desc room_description = {
	.name = "pinbuf.Room",
	.doc = "How much more memory there is, from room().",
	.fields = room_fields,
	.n_in_sequence = sizeof(room_fields) / sizeof(*room_fields) - 1,
};

static PyTypeObject *block_type, *room_type;

static PyObject *lookup(PyObject *module, PyObject *object)
{
	struct pinbuf_info info = { .struct_size = sizeof(info) };
	void *address;

	if (!to_address(object, &address))
		return NULL;
	if (pinbuf_lookup(address, &info))
		Py_RETURN_NONE;
	return PyObject_CallFunction((PyObject *)block_type, "((Nnss))",
				     PyLong_FromVoidPtr(info.base), (Py_ssize_t)info.size,
				     pinbuf_guarantee_name(info.guarantee),
				     pinbuf_kind_name(info.kind));
}

static PyObject *get_room(PyObject *module, PyObject *unused)
{
	struct pinbuf_room room = { .struct_size = sizeof(room) };
	int err;

	without_gil(err = pinbuf_get_room(&room));
	if (err)
		return raise_error(err);
	return PyObject_CallFunction((PyObject *)room_type, "((KsKN))",
				     (unsigned long long)room.bytes, room.limited_by,
				     (unsigned long long)room.memory_bytes,
				     size_or_none(room.cgroup_limit));
}

static PyObject *stats_json(PyObject *module, PyObject *object)
{
	struct pinbuf_heap *heap;
	PyObject *text;
	char *json;

	if (!to_heap(object, &heap))
		return NULL;
	json = pinbuf_stats_json(heap);
	text = json ? PyUnicode_DecodeUTF8(json, strlen(json), "replace") : raise_error(errno);
	free(json);
	return text;
}

static PyObject *library_path(PyObject *module, PyObject *unused)
{
	Dl_info library;

	/* The text lies in the library, where a function's address might lie in the program. */
	if (!dladdr(pinbuf_version(), &library))
		return PyErr_Format(PyExc_OSError, "the loader does not know libpinbuf");
	return PyUnicode_DecodeFSDefault(library.dli_fname);
}

static PyObject *size(PyObject *module, PyObject *object)
{
	size_t bytes;

	return to_size(object, &bytes) ? PyLong_FromSize_t(bytes) : NULL;
}

static PyObject *trim(PyObject *module, PyObject *unused)
{
	size_t bytes;

	without_gil(bytes = pinbuf_trim());
	return PyLong_FromSize_t(bytes);
}

static PyObject *set_backend(PyObject *module, PyObject *word)
{
	static const char *const words[] = {
		[PINBUF_BACKEND_AUTO] = "auto",
		[PINBUF_BACKEND_DEVICE] = "device",
		[PINBUF_BACKEND_FALLBACK] = "fallback",
		[PINBUF_BACKEND_URING] = "uring",
		NULL,
	};
	int backend = choose(word, "the back end", words);

	return backend < 0 ? NULL : none_or_error(pinbuf_set_backend(backend));
}

static PyObject *set_require(PyObject *module, PyObject *word)
{
	static const char *const words[] = {
		[PINBUF_PAGEABLE] = "none",
		[PINBUF_LOCKED] = "locked",
		[PINBUF_PINNED] = "pinned",
		NULL,
	};
	int least = choose(word, "the requirement", words);

	return least < 0 ? NULL : none_or_error(pinbuf_set_require(least));
}

static PyObject *set_limit(PyObject *module, PyObject *object)
{
	size_t bytes;

	if (!to_size_or_end(object, &bytes))
		return NULL;
	pinbuf_set_limit(bytes == PINBUF_TO_END ? PINBUF_UNLIMITED : bytes);
	Py_RETURN_NONE;
}

static PyObject *set_threads(PyObject *module, PyObject *object)
{
	int count = PINBUF_THREADS_AUTO;

	if (object != Py_None && !PyArg_Parse(object, "i", &count))
		return NULL;
	return none_or_error(pinbuf_set_threads(count));
}

/* Python would count a reference to every value, and so copy most pages of a forked process. */
static PyObject *rebind(PyObject *module, PyObject *args)
{
	PyObject *users, *user, *old, *new, *name, *value;

	if (!PyArg_ParseTuple(args, "O!OO", &PyDict_Type, &users, &old, &new))
		return NULL;
	for (Py_ssize_t next = 0; PyDict_Next(users, &next, NULL, &user);) {
		PyObject *names = PyModule_Check(user) ? PyModule_GetDict(user) : NULL;

		for (Py_ssize_t at = 0; names && PyDict_Next(names, &at, &name, &value);)
			if (value == old && PyDict_SetItem(names, name, new))
				return NULL;
	}
	Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
	{ "rebind", rebind, METH_VARARGS,
	  "In a dict's modules, give each name of one object to another. It wakes no lazy module." },
	{ "lookup", lookup, METH_O,
	  "lookup(where, /)\n--\n\n"
	  "Find the block around an address or an array's first item; None if it is not ours." },
	{ "room", get_room, METH_NOARGS,
	  "room()\n--\n\nEstimate how much more memory can be had, as to size a cache." },
	{ "stats_json", stats_json, METH_O,
	  "The statistics of a heap, or of all for None, as JSON." },
	{ "library_path", library_path, METH_NOARGS,
	  "library_path()\n--\n\n"
	  "The shared object whose C calls act on this package's heaps, for ctypes or cffi." },
	{ "size", size, METH_O, "The bytes that a number, or a text such as '4 MiB', stands for." },
	{ "trim", trim, METH_NOARGS,
	  "trim()\n--\n\nGive idle memory back to the kernel, and return how many bytes." },
	{ "set_backend", set_backend, METH_O,
	  "set_backend(backend, /)\n--\n\nChoose 'auto', 'device', 'uring' or 'fallback'." },
	{ "set_require", set_require, METH_O,
	  "set_require(least, /)\n--\n\nFail allocations below 'pinned', 'locked' or 'none'." },
	{ "set_limit", set_limit, METH_O,
	  "set_limit(size, /)\n--\n\nCap the bytes that the process holds; None for no cap." },
	{ "set_threads", set_threads, METH_O,
	  "set_threads(count, /)\n--\n\nSet the number of worker threads; None to go by the CPUs." },
	{},
};

int add_process(PyObject *module)
{
	block_type = PyStructSequence_NewType(&block_description);
	room_type = block_type ? PyStructSequence_NewType(&room_description) : NULL;
	if (!room_type || PyModule_AddType(module, block_type) ||
	    PyModule_AddType(module, room_type))
		return -1;
	return PyModule_AddFunctions(module, functions);
}
