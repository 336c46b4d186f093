// SPDX-License-Identifier: MIT
/* pinbuf.copy_rows(): gathering and scattering by index, now or as a plan for a queue. */
#include "native.h"

struct rows {
	const char *name;
	Py_buffer view;
	struct pinbuf_rows rows;
	size_t taken; /* the length of the index, or else all rows */
};

static int64_t integer_at(const void *item, size_t size, bool is_signed)
{
	union {
		int8_t i8;
		int16_t i16;
		int32_t i32;
		int64_t i64;
	} number;
	int64_t value;

	memcpy(&number, item, size);
	if (size == 8)
		return number.i64;
	value = size == 1 ? number.i8 : size == 2 ? number.i16 : number.i32;
	return is_signed ? value : value & ((INT64_C(1) << 8 * size) - 1);
}

/* The letter of a format that is one integer in this machine's byte order, or 0. */
static char integer_code(const char *format)
{
	format += strspn(format, PY_LITTLE_ENDIAN ? "@=<" : "@=>");
	return *format && !format[1] && strchr("bhilqnBHILQN", *format) ? *format : 0;
}

/* Copied, so that no other thread can change an index after its check. */
static int index_from_array(struct rows *side, PyObject *object)
{
	int64_t *index = NULL;
	Py_buffer view;
	char code;

	if (get_view(object, &view, PyBUF_STRIDED_RO))
		return -1;
	code = integer_code(view.format ?: "B");
	if (view.ndim != 1 || !code) {
		PyErr_Format(PyExc_TypeError, "%s_index must be a vector of integers", side->name);
	} else {
		ptrdiff_t stride = view.strides ? view.strides[0] : view.itemsize;

		side->taken = view.shape[0];
		index = PyMem_New(int64_t, side->taken);
		for (ptrdiff_t i = 0; index && i < view.shape[0]; i++)
			index[i] = integer_at((char *)view.buf + i * stride, view.itemsize,
					      code >= 'a');
		if (!index)
			PyErr_NoMemory();
	}
	PyBuffer_Release(&view);
	side->rows.index = index;
	return index ? 0 : -1;
}

static int index_from_list(struct rows *side, PyObject *object)
{
	PyObject *numbers = tuple_of(object, PINBUF_MAX_COPY_REGIONS, "rows");
	int64_t *index;

	if (!numbers)
		return -1;
	side->taken = PyTuple_GET_SIZE(numbers);
	side->rows.index = index = PyMem_New(int64_t, side->taken);
	if (!index)
		PyErr_NoMemory();
	for (size_t i = 0; index && i < side->taken && !PyErr_Occurred(); i++) {
		PyObject *number = PyTuple_GET_ITEM(numbers, i);

		if (PyBool_Check(number))
			PyErr_Format(PyExc_TypeError, "%s_index must be integers, not a mask",
				     side->name);
		else
			index[i] = PyNumber_AsSsize_t(number, PyExc_IndexError);
	}
	Py_DECREF(numbers);
	return PyErr_Occurred() ? -1 : 0;
}

/* The bytes of a row, or -1 if there are no rows or they have gaps. */
static Py_ssize_t size_of_row(const Py_buffer *view)
{
	Py_ssize_t size = view->itemsize;

	for (int i = view->ndim - 1; i > 0; i--) {
		if (view->len && view->strides && view->shape[i] > 1 && view->strides[i] != size)
			return -1;
		size *= view->shape[i];
	}
	return view->ndim ? size : -1;
}

static bool same_rows(const Py_buffer *one, const Py_buffer *other)
{
	return one->ndim == other->ndim && one->itemsize == other->itemsize &&
	       !memcmp(one->shape + 1, other->shape + 1, (one->ndim - 1) * sizeof(*one->shape));
}

/* Plain bytes take on the rows of the other side, packed. */
static Py_ssize_t agree_on_rows(const Py_buffer *dst, const Py_buffer *src)
{
	const Py_buffer *layout = is_plain_bytes(src) ? dst : src;
	const Py_buffer *other = layout == dst ? src : dst;
	Py_ssize_t size = size_of_row(layout);

	if (size < 0 || size_of_row(other) < 0)
		PyErr_SetString(
			PyExc_ValueError,
			"dst and src must have rows, each of them contiguous; only the first dimension may have gaps");
	else if (is_plain_bytes(other) ? !size || other->len % size : !same_rows(dst, src))
		PyErr_SetString(
			PyExc_ValueError,
			"the rows of dst and src differ in shape or item size; reshape or convert one of them");
	return PyErr_Occurred() ? -1 : size;
}

static int describe(struct rows *side, size_t row_size, PyObject *index)
{
	const Py_buffer *view = &side->view;
	bool plain = is_plain_bytes(view);

	side->taken = plain ? view->len / row_size : (size_t)view->shape[0];
	side->rows = (struct pinbuf_rows){
		.struct_size = sizeof(side->rows),
		.base = view->buf,
		.count = side->taken,
		.pitch = plain || !view->strides ? (ptrdiff_t)row_size : view->strides[0],
	};
	if (index == Py_None)
		return 0;
	return is_array(index) ? index_from_array(side, index) : index_from_list(side, index);
}

static PyObject *run(const struct rows *dst, const struct rows *src, size_t row_size, bool later)
{
	struct pinbuf_plan *plan = NULL;
	int err = 0;

	if (dst->taken != src->taken)
		return PyErr_Format(
			PyExc_ValueError,
			"%zu rows of src are to fill %zu of dst; slice an array or an index",
			src->taken, dst->taken);
	if (later) {
		without_gil(plan = pinbuf_plan_rows(&dst->rows, &src->rows, dst->taken, row_size,
						    NULL));
		err = plan ? 0 : -errno;
	} else {
		without_gil(err = pinbuf_copy_rows(&dst->rows, &src->rows, dst->taken, row_size));
	}
	if (err == -ERANGE)
		return PyErr_Format(PyExc_IndexError, "%s", pinbuf_last_error());
	return plan ? plan_adopt(plan) : none_or_error(err);
}

static void rows_clear(struct rows *side)
{
	PyMem_Free((void *)side->rows.index);
	PyBuffer_Release(&side->view);
}

static PyObject *copy_or_plan(PyObject *args, PyObject *kwargs, bool later)
{
	static const char *const names[] = { "dst", "src", "dst_index", "src_index", NULL };
	PyObject *to, *from, *dst_index = Py_None, *src_index = Py_None, *result = NULL;
	struct rows dst = { .name = "dst" }, src = { .name = "src" };
	Py_ssize_t size = -1;

	if (!parse(args, kwargs, "OO|$OO:copy_rows", names, &to, &from, &dst_index, &src_index))
		return NULL;
	if (!get_view(to, &dst.view, PyBUF_STRIDED) && !get_view(from, &src.view, PyBUF_STRIDED_RO))
		size = agree_on_rows(&dst.view, &src.view);
	if (size >= 0 && !describe(&dst, size, dst_index) && !describe(&src, size, src_index))
		result = run(&dst, &src, size, later);
	rows_clear(&src);
	rows_clear(&dst);
	return result;
}

static PyObject *copy_rows(PyObject *module, PyObject *args, PyObject *kwargs)
{
	return copy_or_plan(args, kwargs, false);
}

static PyObject *plan_rows(PyObject *module, PyObject *args, PyObject *kwargs)
{
	return copy_or_plan(args, kwargs, true);
}

static PyMethodDef functions[] = {
	{ "copy_rows", WITH_KEYWORDS(copy_rows), KEYWORDS,
	  "copy_rows(dst, src, *, dst_index=None, src_index=None)\n--\n\n"
	  "dst[dst_index] = src[src_index], with no array in between. None stands for all rows." },
	{ "plan_rows", WITH_KEYWORDS(plan_rows), KEYWORDS, "Plan a copy_rows()." },
	{},
};

int add_rows(PyObject *module)
{
	return PyModule_AddFunctions(module, functions);
}
