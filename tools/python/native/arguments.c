// SPDX-License-Identifier: MIT
/* From Python's arguments to the library's. */
#include "native.h"

/* Longer waits than this, some 30 years, count as endless. */
#define MAX_TIMEOUT_SECONDS 1e9

/* PyArg_ParseTupleAndKeywords(), whose names are not const before Python 3.13. */
int parse(PyObject *args, PyObject *kwargs, const char *format, const char *const *names, ...)
{
	va_list fields;
	int ok;

	va_start(fields, names);
	ok = PyArg_VaParseTupleAndKeywords(args, kwargs, format, (char **)names, fields);
	va_end(fields);
	return ok;
}

static int text_to_size(PyObject *object, size_t *size)
{
	const char *text;
	uint64_t bytes;
	int err;

	if (!PyArg_Parse(object, "s", &text))
		return 0;
	err = pinbuf_parse_size(text, NULL, &bytes);
	if (err) {
		raise_error(err);
		return 0;
	}
	*size = Py_MIN(bytes, SIZE_MAX);
	return 1;
}

/* A number of bytes, or a text such as "4 MiB". */
int to_size(PyObject *object, void *size)
{
	Py_ssize_t bytes;

	if (PyUnicode_Check(object))
		return text_to_size(object, size);
	bytes = PyNumber_AsSsize_t(object, PyExc_OverflowError);
	if (bytes < 0 && !PyErr_Occurred())
		PyErr_Format(PyExc_ValueError, "sizes and offsets cannot be negative, as %zd is",
			     bytes);
	*(size_t *)size = bytes;
	return bytes >= 0;
}

int to_size_or_end(PyObject *object, void *size)
{
	*(size_t *)size = PINBUF_TO_END;
	return object == Py_None || to_size(object, size);
}

/* Seconds, or None for ever. */
int to_timeout(PyObject *object, void *nanoseconds)
{
	double seconds = object == Py_None ? INFINITY : PyFloat_AsDouble(object);

	if (PyErr_Occurred())
		return 0;
	if (isnan(seconds) || seconds < 0) {
		PyErr_Format(PyExc_ValueError, "the timeout is %R; give 0 or more seconds, or None",
			     object);
		return 0;
	}
	*(int64_t *)nanoseconds =
		seconds > MAX_TIMEOUT_SECONDS ? PINBUF_FOREVER : (int64_t)(seconds * 1e9);
	return 1;
}

/* The index of @object among @words, which end with NULL; or -1. */
int choose(PyObject *object, const char *what, const char *const *words)
{
	char choices[128] = "";
	size_t used = 0;

	for (int i = 0; words[i]; i++) {
		if (PyUnicode_Check(object) && !PyUnicode_CompareWithASCIIString(object, words[i]))
			return i;
		snprintf(choices + used, sizeof(choices) - used, "%s'%s'", i ? ", " : "", words[i]);
		used = strlen(choices);
	}
	PyErr_Format(PyExc_ValueError, "%s is %R; choose one of %s", what, object, choices);
	return -1;
}

int to_mode(PyObject *object, void *mode)
{
	static const char *const words[] = {
		[PINBUF_FILE_READ] = "read", [PINBUF_FILE_DIRECT] = "direct",
		[PINBUF_FILE_MAP] = "map",   [PINBUF_FILE_LAZY] = "lazy",
		[PINBUF_FILE_AUTO] = "auto", NULL,
	};
	int index = choose(object, "mode", words);

	*(enum pinbuf_file_mode *)mode = index;
	return index >= 0;
}

/* For a uint64_t. */
int to_unsigned(PyObject *object, void *number)
{
	PyObject *integer = PyNumber_Index(object);

	if (!integer)
		return 0;
	*(uint64_t *)number = PyLong_AsUnsignedLongLong(integer);
	Py_DECREF(integer);
	if (!PyErr_Occurred())
		return 1;
	PyErr_Format(PyExc_ValueError, "give a number from 0 to 2**64 - 1, not %R", object);
	return 0;
}

static PyObject *refuse_list(size_t limit, const char *what)
{
	char text[128];

	snprintf(text, sizeof(text), "one call takes at most %zu %s; make several calls", limit,
		 what);
	return raise_text(E2BIG, text);
}

/* The items as they are now. Too many are refused before they take any memory, if that can be. */
PyObject *tuple_of(PyObject *iterable, size_t limit, const char *what)
{
	Py_ssize_t count = PyObject_LengthHint(iterable, 0);
	PyObject *tools, *items, *tuple;

	if (count < 0 || (size_t)count > limit)
		return count < 0 ? NULL : refuse_list(limit, what);
	if (PyList_CheckExact(iterable) || PyTuple_CheckExact(iterable))
		return PySequence_Tuple(iterable);
	tools = PyImport_ImportModule("itertools");
	items = tools ? PyObject_CallMethod(tools, "islice", "On", iterable, limit + 1) : NULL;
	tuple = items ? PySequence_Tuple(items) : NULL;
	Py_XDECREF(items);
	Py_XDECREF(tools);
	if (!tuple || (size_t)PyTuple_GET_SIZE(tuple) <= limit)
		return tuple;
	Py_DECREF(tuple);
	return refuse_list(limit, what);
}

static int to_range(PyObject *object, struct pinbuf_file_range *range)
{
	size_t offset = 0;
	int ok = PyArg_Parse(object, "(O&O&);each range must be a pair (offset, size)", to_size,
			     &offset, to_size_or_end, &range->size);

	range->offset = offset;
	return ok;
}

/* An array for PyMem_Free(), from pairs of offset and size. */
struct pinbuf_file_range *parse_ranges(PyObject *iterable, size_t *count)
{
	PyObject *pairs = tuple_of(iterable, PINBUF_MAX_FILE_RANGES, "ranges");
	struct pinbuf_file_range *ranges;

	if (!pairs)
		return NULL;
	*count = PyTuple_GET_SIZE(pairs);
	ranges = PyMem_Calloc(*count, sizeof(*ranges));
	if (!ranges)
		PyErr_NoMemory();
	for (size_t i = 0; ranges && i < *count; i++) {
		if (!to_range(PyTuple_GET_ITEM(pairs, i), &ranges[i])) {
			PyMem_Free(ranges);
			ranges = NULL;
		}
	}
	Py_DECREF(pairs);
	return ranges;
}

int file_from(PyObject *object, struct file *file)
{
	*file = (struct file){ .fd = -1 };
	if (PyLong_Check(object) || PyObject_HasAttrString(object, "fileno")) {
		file->fd = PyObject_AsFileDescriptor(object);
		return file->fd < 0 ? -1 : 0;
	}
	if (!PyUnicode_FSConverter(object, &file->encoded))
		return -1;
	file->path = PyBytes_AS_STRING(file->encoded);
	return 0;
}

void file_clear(struct file *file)
{
	Py_CLEAR(file->encoded);
}
