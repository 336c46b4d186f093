// SPDX-License-Identifier: MIT
/*
 * torch's tensors over our buffers. A lease keeps the memory's owner for as long as the storage
 * lives. No Python code runs when it ends, since Ctrl-C would be lost there.
 */
#include "torch.h"

#include <structmember.h>

struct lease {
	PyObject base;
	PyObject *owner;
	size_t pinned_at;
};

/* Takes the owner of each lease of pinned memory that ends, while a GPU may still be copying. */
static PyObject *deferrer;

static void end_lease(PyObject *self)
{
	struct lease *lease = (struct lease *)self;
	PyObject *kind, *value, *trace, *result = Py_NewRef(Py_None);

	PyErr_Fetch(&kind, &value, &trace);
	if (deferrer && lease->pinned_at && Py_IsInitialized())
		Py_SETREF(result, PyObject_CallOneArg(deferrer, lease->owner));
	/* Better a leak than a reuse under a copy. */
	if (result)
		Py_DECREF(lease->owner);
	Py_XDECREF(result);
	PyErr_Restore(kind, value, trace);
	PyObject_Free(self);
}

static PyMemberDef members[] = {
	{ "pinned_at", T_PYSSIZET, offsetof(struct lease, pinned_at), READONLY,
	  "The address of the memory if it is pinned, or else 0." },
	{},
};

static PyTypeObject lease_type = {
	TYPE_HEAD,
	.tp_name = "pinbuf._native.Lease",
	.tp_basicsize = sizeof(struct lease),
	.tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
	.tp_dealloc = end_lease,
	.tp_members = members,
};

struct leased {
	struct dl_plain managed; /* whose context is the lease */
	int64_t numbers[]; /* the shape, and then the strides */
};

static int drop(void *lease)
{
	Py_XDECREF(lease);
	return 0;
}

/* Any thread may call this, even after Python has ended. */
static void delete_leased(struct dl_plain *managed)
{
	if (may_release())
		call_python(drop, managed->manager_ctx);
	free(managed);
}

/* The bytes of @layout, which gets the shape, packed; or -1. */
static Py_ssize_t lay_out(struct dl_tensor *layout, PyObject *shape)
{
	Py_ssize_t items = 1, size;
	bool is_empty = false, is_bad = false;

	for (int i = layout->ndim - 1; i >= 0; i--) {
		Py_ssize_t length = PyNumber_AsSsize_t(PyTuple_GET_ITEM(shape, i), NULL);

		if (length == -1 && PyErr_Occurred())
			return -1;
		layout->shape[i] = length;
		layout->strides[i] = items;
		is_empty |= !length;
		is_bad |= length < 0 || __builtin_mul_overflow(items, length ?: 1, &items);
	}
	if (!is_bad && !__builtin_mul_overflow(items, layout->dtype.bits / 8, &size))
		return is_empty ? 0 : size;
	PyErr_Format(PyExc_RuntimeError, "the shape %R has a negative size, or is too large",
		     shape);
	return -1;
}

/* A packed tensor with no memory yet, for lease_out() or free(). */
static struct leased *new_leased(PyObject *dtype, PyObject *sizes, Py_ssize_t *size)
{
	PyObject *shape = PyTuple_Check(sizes) ? Py_NewRef(sizes) : PySequence_Tuple(sizes);
	Py_ssize_t ndim = shape ? PyTuple_GET_SIZE(shape) : 0;
	struct leased *leased = malloc(sizeof(*leased) + 2 * ndim * sizeof(int64_t));

	if (shape && leased) {
		struct dl_tensor *layout = &leased->managed.dl_tensor;

		leased->managed = (struct dl_plain){ .deleter = delete_leased };
		*layout = (struct dl_tensor){ .device.device_type = DL_CPU,
					      .ndim = ndim,
					      .shape = leased->numbers,
					      .strides = leased->numbers + ndim };
		*size = find_type(dtype, &layout->dtype) ?: lay_out(layout, shape);
	} else if (shape) {
		PyErr_NoMemory();
	}
	Py_XDECREF(shape);
	if (!PyErr_Occurred())
		return leased;
	free(leased);
	return NULL;
}

/* Takes over @leased and @owner, which is NULL after a failure. */
static PyObject *lease_out(struct leased *leased, PyObject *dtype, void *data, PyObject *owner,
			   bool pinned)
{
	struct lease *lease = owner ? PyObject_New(struct lease, &lease_type) : NULL;
	PyObject *tensor;

	if (!lease) {
		Py_XDECREF(owner);
		free(leased);
		return NULL;
	}
	lease->owner = owner;
	lease->pinned_at = pinned ? (uintptr_t)data : 0;
	leased->managed.dl_tensor.data = data;
	leased->managed.manager_ctx = Py_NewRef(lease);
	tensor = tensor_from(&leased->managed, dtype, &lease->base);
	Py_DECREF(lease);
	return tensor;
}

static PyObject *tensor_over(PyObject *module, PyObject *args)
{
	PyObject *dtype, *shape, *owner;
	struct leased *leased;
	struct pinbuf *buf;
	Py_ssize_t size;
	void *data;
	int pinned;

	if (!PyArg_ParseTuple(args, "O&OOOp", to_buffer, &buf, &dtype, &shape, &owner, &pinned))
		return NULL;
	data = buffer_data(buf);
	leased = data ? new_leased(dtype, shape, &size) : NULL;
	if (!leased)
		return NULL;
	if ((size_t)size <= pinbuf_size(buf))
		return lease_out(leased, dtype, data, Py_NewRef(owner), pinned);
	free(leased);
	return PyErr_Format(PyExc_ValueError, "%R items of %R do not fit in %zu bytes", shape,
			    dtype, pinbuf_size(buf));
}

/* One call does it all, since a small tensor costs less than a few lines of Python. */
static PyObject *new_tensor(PyObject *module, PyObject *args)
{
	struct pinbuf_opts opts = { .struct_size = sizeof(opts), .alignment = 64 };
	PyObject *dtype, *shape, *values, *buffer = NULL, *tensor;
	struct pinbuf *buf = NULL;
	struct leased *leased;
	Py_buffer view = {};
	Py_ssize_t size;

	if (!PyArg_ParseTuple(args, "OOOO&", &dtype, &shape, &values, to_heap, &opts.heap))
		return NULL;
	leased = new_leased(dtype, shape, &size);
	if (!leased)
		return NULL;
	if (values == Py_None || !get_view(values, &view, PyBUF_C_CONTIGUOUS)) {
		without_gil(buf = view.len == size && size ?
					  pinbuf_new_copy(view.buf, size, &opts) :
					  pinbuf_new(size, &opts));
		buffer = buffer_adopt(buf);
	}
	PyBuffer_Release(&view);
	tensor = lease_out(leased, dtype, buffer ? pinbuf_data(buf) : NULL, Py_XNewRef(buffer),
			   true);
	return Py_BuildValue("(NN)", tensor, buffer);
}

static PyObject *defer_releases(PyObject *module, PyObject *put)
{
	Py_XSETREF(deferrer, put == Py_None ? NULL : Py_NewRef(put));
	Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
	{ "tensor_over", tensor_over, METH_VARARGS,
	  "A tensor over the start of a buffer, which its owner must keep." },
	{ "new_tensor", new_tensor, METH_VARARGS,
	  "A new pinned tensor and its buffer, with the packed values of an array or with None." },
	{ "defer_releases", defer_releases, METH_O,
	  "Hand the owner of each pinned tensor that dies to a function in C; None to drop it." },
	{},
};

int add_lease(PyObject *module)
{
	return PyType_Ready(&lease_type) ?: PyModule_AddFunctions(module, functions);
}
