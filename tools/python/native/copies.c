// SPDX-License-Identifier: MIT
/* Copies and fills between any arrays, without the GIL: now, or as a plan for a queue. */
#include "native.h"

static bool same_shape(const Py_buffer *one, const Py_buffer *other)
{
	if (one->ndim != other->ndim || one->itemsize != other->itemsize)
		return false;
	return !one->ndim || !memcmp(one->shape, other->shape, one->ndim * sizeof(*one->shape));
}

/* Plain bytes take on the layout of the other side, packed. */
static PyObject *copy_views(const Py_buffer *dst, const Py_buffer *src, bool later)
{
	const Py_buffer *layout = is_plain_bytes(src) ? dst : src;
	const ptrdiff_t *dst_strides = is_plain_bytes(dst) ? NULL : dst->strides;
	const ptrdiff_t *src_strides = is_plain_bytes(src) ? NULL : src->strides;
	int err = 0;

	if (dst->len != src->len)
		return PyErr_Format(PyExc_ValueError,
				    "dst has %zd bytes and src has %zd; slice the longer one",
				    dst->len, src->len);
	if (!is_plain_bytes(dst) && !is_plain_bytes(src) && !same_shape(dst, src))
		return PyErr_Format(
			PyExc_ValueError,
			"dst and src differ in shape or item size; reshape or convert one of them");
	if (later)
		return plan_adopt(pinbuf_plan_strided(dst->buf, dst_strides, src->buf, src_strides,
						      (const size_t *)layout->shape, layout->ndim,
						      layout->itemsize, NULL));
	if (src->len)
		without_gil(err = pinbuf_copy_strided(dst->buf, dst_strides, src->buf, src_strides,
						      (const size_t *)layout->shape, layout->ndim,
						      layout->itemsize));
	return none_or_error(err);
}

static PyObject *copy_arrays(PyObject *args, PyObject *kwargs, bool later)
{
	static const char *const names[] = { "dst", "src", NULL };
	PyObject *to, *from, *result = NULL;
	Py_buffer dst, src;

	if (!parse(args, kwargs, "OO:copy", names, &to, &from) || get_view(to, &dst, PyBUF_STRIDED))
		return NULL;
	if (!get_view(from, &src, PyBUF_STRIDED_RO)) {
		result = copy_views(&dst, &src, later);
		PyBuffer_Release(&src);
	}
	PyBuffer_Release(&dst);
	return result;
}

/* One side of a scattered copy. Its views keep the objects from being freed or resized. */
struct side {
	Py_buffer *views;
	struct iovec *regions;
	size_t count;
	size_t bytes;
};

static int side_fill(struct side *side, PyObject *parts, int flags)
{
	size_t count = PyTuple_GET_SIZE(parts);

	side->views = PyMem_Calloc(count, sizeof(*side->views));
	side->regions = PyMem_Calloc(count, sizeof(*side->regions));
	if (!side->views || !side->regions) {
		PyErr_NoMemory();
		return -1;
	}
	for (; side->count < count; side->count++) {
		Py_buffer *view = &side->views[side->count];

		if (get_view(PyTuple_GET_ITEM(parts, side->count), view, flags))
			return -1;
		side->regions[side->count] = (struct iovec){ view->buf, view->len };
		side->bytes += view->len;
	}
	return 0;
}

/* From one array, or from an iterable of them. */
static PyObject *parts_of(PyObject *module, PyObject *object)
{
	return is_array(object) ? PyTuple_Pack(1, object) :
				  tuple_of(object, PINBUF_MAX_COPY_REGIONS, "parts");
}

static int side_from(struct side *side, PyObject *object, int flags)
{
	PyObject *parts = parts_of(NULL, object);
	int result = parts ? side_fill(side, parts, flags | PyBUF_C_CONTIGUOUS) : -1;

	Py_XDECREF(parts);
	return result;
}

static void side_clear(struct side *side)
{
	while (side->count)
		PyBuffer_Release(&side->views[--side->count]);
	PyMem_Free(side->regions);
	PyMem_Free(side->views);
}

static PyObject *copy_sides(const struct side *dst, const struct side *src, size_t size, bool later)
{
	struct pinbuf_plan *plan;
	int err;

	if (later) {
		without_gil(plan = pinbuf_plan_new(dst->regions, dst->count, src->regions,
						   src->count, size, NULL));
		return plan_adopt(plan);
	}
	without_gil(err = pinbuf_copyv(dst->regions, dst->count, src->regions, src->count, size));
	return err ? raise_error(err) : PyLong_FromSize_t(size);
}

static PyObject *copy_lists(PyObject *args, PyObject *kwargs, bool later)
{
	static const char *const names[] = { "dst", "src", "size", NULL };
	PyObject *to, *from, *result = NULL;
	struct side dst = {}, src = {};
	size_t size = PINBUF_TO_END;

	if (!parse(args, kwargs, "OO|O&:copyv", names, &to, &from, to_size_or_end, &size))
		return NULL;
	if (!side_from(&dst, to, PyBUF_WRITABLE) && !side_from(&src, from, 0))
		result = copy_sides(&dst, &src, size == PINBUF_TO_END ? src.bytes : size, later);
	side_clear(&src);
	side_clear(&dst);
	return result;
}

static PyObject *copy(PyObject *module, PyObject *args, PyObject *kwargs)
{
	return copy_arrays(args, kwargs, false);
}

static PyObject *plan_copy(PyObject *module, PyObject *args, PyObject *kwargs)
{
	return copy_arrays(args, kwargs, true);
}

static PyObject *copyv(PyObject *module, PyObject *args, PyObject *kwargs)
{
	return copy_lists(args, kwargs, false);
}

static PyObject *plan_copyv(PyObject *module, PyObject *args, PyObject *kwargs)
{
	return copy_lists(args, kwargs, true);
}

static PyObject *fill(PyObject *module, PyObject *args, PyObject *kwargs)
{
	static const char *const names[] = { "dst", "pattern", NULL };
	PyObject *to, *from, *result = NULL;
	Py_buffer dst, pattern;
	int err;

	if (!parse(args, kwargs, "OO:fill", names, &to, &from) ||
	    get_view(to, &dst, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE))
		return NULL;
	if (!get_view(from, &pattern, PyBUF_C_CONTIGUOUS)) {
		without_gil(err = pinbuf_fill(dst.buf, dst.len, pattern.buf, pattern.len));
		result = none_or_error(err);
		PyBuffer_Release(&pattern);
	}
	PyBuffer_Release(&dst);
	return result;
}

static PyMethodDef functions[] = {
	{ "copy", WITH_KEYWORDS(copy), KEYWORDS,
	  "copy(dst, src)\n--\n\n"
	  "Copy between arrays of one shape and any strides, or between one and plain bytes." },
	{ "copyv", WITH_KEYWORDS(copyv), KEYWORDS,
	  "copyv(dst, src, size=None)\n--\n\n"
	  "Copy from one list of contiguous parts to another, and return the number of bytes." },
	{ "parts_of", parts_of, METH_O, "One side of a copyv(), as a tuple." },
	{ "plan_copy", WITH_KEYWORDS(plan_copy), KEYWORDS, "Plan a copy()." },
	{ "plan_copyv", WITH_KEYWORDS(plan_copyv), KEYWORDS, "Plan a copyv()." },
	{ "fill", WITH_KEYWORDS(fill), KEYWORDS,
	  "fill(dst, pattern)\n--\n\nRepeat some bytes over dst." },
	{},
};

int add_copies(PyObject *module)
{
	return PyModule_AddFunctions(module, functions);
}
