// SPDX-License-Identifier: MIT
/*
 * torch's tensors over our buffers. A lease keeps the memory's owner for as long as the storage
 * lives. No Python code runs when it ends, since Ctrl-C would be lost there.
 */
#include "torch.h"

struct lease {
	PyObject base;
	PyObject *owner;
	void *pinned; /* where the memory is, if it is pinned */
};

/* Takes the owner of each lease of pinned memory that ends, while a GPU may still be copying. */
static PyObject *deferrer;

static void end_lease(PyObject *self)
{
	struct lease *lease = (struct lease *)self;
	PyObject *kind, *value, *trace, *result = Py_NewRef(Py_None);

	PyErr_Fetch(&kind, &value, &trace);
	if (deferrer && lease->pinned && Py_IsInitialized())
		Py_SETREF(result, PyObject_CallOneArg(deferrer, lease->owner));
	/* Better a leak than a reuse under a copy. */
	if (result)
		Py_DECREF(lease->owner);
	Py_XDECREF(result);
	PyErr_Restore(kind, value, trace);
	PyObject_Free(self);
}

static PyTypeObject lease_type = {
	TYPE_HEAD,
	.tp_name = "pinbuf._native.Lease",
	.tp_basicsize = sizeof(struct lease),
	.tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
	.tp_dealloc = end_lease,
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

/* A tensor with no memory yet, for lease_out() or free(). */
static struct leased *new_leased(Py_ssize_t ndim, struct dl_type type)
{
	struct leased *leased = malloc(sizeof(*leased) + 2 * ndim * sizeof(int64_t));

	if (!leased)
		return (void *)PyErr_NoMemory();
	leased->managed = (struct dl_plain){ .deleter = delete_leased };
	leased->managed.dl_tensor = (struct dl_tensor){ .device.device_type = DL_CPU,
							.ndim = ndim,
							.dtype = type,
							.shape = leased->numbers,
							.strides = leased->numbers + ndim };
	return leased;
}

static struct leased *new_packed(PyObject *dtype, PyObject *sizes, Py_ssize_t *size)
{
	PyObject *shape = PyTuple_Check(sizes) ? Py_NewRef(sizes) : PySequence_Tuple(sizes);
	struct leased *leased = NULL;
	struct dl_type type;

	if (shape && !find_type(dtype, &type))
		leased = new_leased(PyTuple_GET_SIZE(shape), type);
	*size = leased ? lay_out(&leased->managed.dl_tensor, shape) : -1;
	Py_XDECREF(shape);
	if (*size >= 0)
		return leased;
	free(leased);
	return NULL;
}

/* Takes over @leased. @owner is NULL after a failure. */
static PyObject *lease_out(struct leased *leased, PyObject *dtype, void *data, PyObject *owner,
			   bool pinned)
{
	struct lease *lease = owner ? PyObject_New(struct lease, &lease_type) : NULL;
	PyObject *tensor;

	if (!lease) {
		free(leased);
		return NULL;
	}
	lease->owner = Py_NewRef(owner);
	lease->pinned = pinned ? data : NULL;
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
	leased = data ? new_packed(dtype, shape, &size) : NULL;
	if (!leased)
		return NULL;
	if ((size_t)size <= pinbuf_size(buf))
		return lease_out(leased, dtype, data, owner, pinned);
	free(leased);
	return PyErr_Format(PyExc_ValueError, "%R items of %R do not fit in %zu bytes", shape,
			    dtype, pinbuf_size(buf));
}

/* Gives the tensor, and whether it is pageable. A few lines of Python would cost more than this. */
static PyObject *lease_new(struct leased *leased, PyObject *dtype, const void *values, size_t size,
			   struct pinbuf_heap *heap)
{
	struct pinbuf_opts opts = { .struct_size = sizeof(opts), .alignment = 64, .heap = heap };
	PyObject *buffer, *tensor, *pair;
	struct pinbuf *buf;
	bool pageable;

	without_gil(buf = values ? pinbuf_new_copy(values, size, &opts) : pinbuf_new(size, &opts));
	buffer = buffer_adopt(buf);
	tensor = lease_out(leased, dtype, buffer ? pinbuf_data(buf) : NULL, buffer, true);
	pageable = tensor && size && pinbuf_guarantee_of(buf) == PINBUF_PAGEABLE;
	Py_XDECREF(buffer);
	pair = tensor ? PyTuple_Pack(2, tensor, pageable ? Py_True : Py_False) : NULL;
	Py_XDECREF(tensor);
	return pair;
}

static PyObject *new_tensor(PyObject *module, PyObject *args)
{
	struct pinbuf_heap *heap;
	PyObject *dtype, *shape;
	struct leased *leased;
	Py_ssize_t size;

	if (!PyArg_ParseTuple(args, "OOO&", &dtype, &shape, to_heap, &heap))
		return NULL;
	leased = new_packed(dtype, shape, &size);
	return leased ? lease_new(leased, dtype, NULL, size, heap) : NULL;
}

/* Whether the items fill their span, each in a place of its own, in any order of dimensions. */
static bool is_packed(const struct dl_tensor *layout)
{
	int64_t stride = 1, items = 1;

	for (int i = 0; i < layout->ndim; i++)
		items *= layout->shape[i];
	for (int step = 0; step < layout->ndim && stride != items; step++)
		for (int i = layout->ndim - 1; i >= 0; i--)
			if (layout->strides[i] == stride)
				stride *= layout->shape[i];
	return items && stride == items;
}

static PyObject *lease_copy(const struct torch_tensor *source, struct pinbuf_heap *heap)
{
	const struct dl_tensor *layout = &source->layout;
	size_t size = layout->ndim * sizeof(int64_t);
	struct leased *leased;

	if (layout->device.device_type != DL_CPU || layout->ndim > PyBUF_MAX_NDIM ||
	    !is_packed(layout))
		return PyErr_Format(PyExc_BufferError,
				    "the tensor is not packed, or not the CPU's");
	leased = new_leased(layout->ndim, layout->dtype);
	if (!leased)
		return NULL;
	memcpy(leased->managed.dl_tensor.shape, layout->shape, size);
	memcpy(leased->managed.dl_tensor.strides, layout->strides, size);
	return lease_new(leased, source->dtype, (char *)layout->data + layout->byte_offset,
			 reach_of(layout), heap);
}

/* After share_memory_() a storage has other data than its lease. */
static bool is_pinned(const struct torch_tensor *tensor)
{
	PyObject *lease = lease_of(tensor->storage);

	return lease && Py_IS_TYPE(lease, &lease_type) && tensor->layout.data &&
	       ((struct lease *)lease)->pinned == tensor->layout.data;
}

/* Its arguments come with no tuple and no format, which would take a twentieth of the time. */
static PyObject *pin_tensor(PyObject *module, PyObject *const *args, Py_ssize_t count)
{
	struct torch_tensor source;
	struct pinbuf_heap *heap;
	PyObject *object, *result;
	int again;

	if (count != 3)
		return PyErr_Format(PyExc_TypeError, "give a tensor, a flag and a heap");
	object = args[0];
	again = PyObject_IsTrue(args[1]);
	if (again < 0 || !to_heap(args[2], &heap) || check_memory(object, &source))
		return NULL;
	if (!again && is_pinned(&source))
		result = PyTuple_Pack(2, object, Py_False);
	else
		result = check_values(object, &source) ? NULL : lease_copy(&source, heap);
	Py_DECREF(source.storage);
	return result;
}

static PyObject *is_ours(PyObject *module, PyObject *object)
{
	struct torch_tensor tensor;
	bool pinned;

	if (check_memory(object, &tensor))
		return NULL;
	pinned = is_pinned(&tensor);
	Py_DECREF(tensor.storage);
	return PyBool_FromLong(pinned);
}

static PyObject *defer_releases(PyObject *module, PyObject *put)
{
	Py_XSETREF(deferrer, put == Py_None ? NULL : Py_NewRef(put));
	Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
	{ "tensor_over", tensor_over, METH_VARARGS,
	  "A tensor over the start of a buffer, which its owner must keep." },
	{ "new_tensor", new_tensor, METH_VARARGS, "A new tensor, and whether it is pageable." },
	{ "pin_tensor", (PyCFunction)(void (*)(void))pin_tensor, METH_FASTCALL,
	  "The same for a copy of a packed tensor; or for itself, if it is ours and not wanted again." },
	{ "is_ours", is_ours, METH_O,
	  "Whether a tensor lies in our pinned memory, or BufferError." },
	{ "defer_releases", defer_releases, METH_O,
	  "Hand the owner of each pinned tensor that dies to a function in C; None to drop it." },
	{},
};

int add_lease(PyObject *module)
{
	return PyType_Ready(&lease_type) ?: PyModule_AddFunctions(module, functions);
}
