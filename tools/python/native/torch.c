// SPDX-License-Identifier: MIT
/* Reading torch's tensors, with the one check that they have their memory, and making them. */
#include "torch.h"

/* The types that every torch's DLPack has. To us, others are opaque items of their size. */
static struct {
	const char *name;
	struct dl_type type;
	PyObject *dtype;
} types[] = {
	{ .name = "float32", { DL_FLOAT, 32, 1 } },
	{ .name = "int64", { DL_INT, 64, 1 } },
	{ .name = "bfloat16", { DL_BFLOAT, 16, 1 } },
	{ .name = "float16", { DL_FLOAT, 16, 1 } },
	{ .name = "uint8", { DL_UINT, 8, 1 } },
	{ .name = "int32", { DL_INT, 32, 1 } },
	{ .name = "float64", { DL_FLOAT, 64, 1 } },
	{ .name = "int16", { DL_INT, 16, 1 } },
	{ .name = "int8", { DL_INT, 8, 1 } },
	{ .name = "uint16", { DL_UINT, 16, 1 } },
	{ .name = "uint32", { DL_UINT, 32, 1 } },
	{ .name = "uint64", { DL_UINT, 64, 1 } },
	{ .name = "complex64", { DL_COMPLEX, 64, 1 } },
	{ .name = "complex128", { DL_COMPLEX, 128, 1 } },
};

#define LEASE "_pinbuf_lease"
#define TYPES (sizeof(types) / sizeof(*types))

/* A name as an object, made once. Looking it up by its text would cost more than the call. */
#define NAME(text)                                                 \
	({                                                         \
		static PyObject *name;                             \
		name ?: (name = PyUnicode_InternFromString(text)); \
	})

static PyObject *tensor_type, *from_dlpack, *own_dispatch;
static int (*borrow_layout)(void *object, struct dl_tensor *layout); /* NULL in an older torch */

static PyObject *find(const char *module_name, const char *name)
{
	PyObject *module = PyDict_GetItemString(PyImport_GetModuleDict(), module_name);
	PyObject *found = module ? PyObject_GetAttrString(module, name) : NULL;

	PyErr_Clear();
	return found;
}

static void find_exchange(PyObject *type)
{
	PyObject *capsule = PyObject_GetAttrString(type, "__dlpack_c_exchange_api__");
	struct dl_exchange *calls = capsule ? PyCapsule_GetPointer(capsule, EXCHANGE) : NULL;

	if (calls && calls->header.version.major == 1)
		borrow_layout = calls->dltensor_from_py_object_no_sync;
	Py_XDECREF(capsule);
	PyErr_Clear();
}

static bool find_torch(void)
{
	PyObject *type;

	if (tensor_type)
		return true;
	from_dlpack = find("torch._C", "_from_dlpack");
	type = from_dlpack ? find("torch", "Tensor") : NULL;
	if (!type)
		return false;
	own_dispatch = find("torch._C", "_disabled_torch_dispatch_impl");
	for (size_t i = 0; i < TYPES; i++)
		types[i].dtype = find("torch", types[i].name);
	find_exchange(type);
	tensor_type = type;
	return true;
}

bool is_tensor(PyObject *object)
{
	return find_torch() && PyObject_TypeCheck(object, (PyTypeObject *)tensor_type);
}

/* These do nothing once an exception is set, so that a row of them needs one check. */
static PyObject *get(PyObject *object, PyObject *name)
{
	return PyErr_Occurred() ? NULL : PyObject_GetAttr(object, name);
}

static PyObject *call(PyObject *object, PyObject *name)
{
	return PyErr_Occurred() ? NULL : PyObject_CallMethodNoArgs(object, name);
}

static int64_t as_number(PyObject *result)
{
	int64_t number = result ? PyLong_AsLongLong(result) : 0;

	Py_XDECREF(result);
	return number;
}

/* The count, which may be more than fit. */
static int as_numbers(PyObject *tuple, int64_t *numbers)
{
	Py_ssize_t count = tuple ? PyTuple_Size(tuple) : 0;

	for (int i = 0; i < count && i < PyBUF_MAX_NDIM; i++)
		numbers[i] = PyLong_AsLongLong(PyTuple_GET_ITEM(tuple, i));
	Py_XDECREF(tuple);
	return count;
}

int find_type(PyObject *dtype, struct dl_type *type)
{
	find_torch();
	for (size_t i = 0; i < TYPES; i++) {
		*type = types[i].type;
		if (dtype == types[i].dtype)
			return 0;
	}
	*type = (struct dl_type){ DL_OPAQUE, 8 * as_number(get(dtype, NAME("itemsize"))), 1 };
	return PyErr_Occurred() ? -1 : 0;
}

/* Such a subclass decides what its values are, whatever its storage holds. */
static bool is_wrapper(PyObject *object)
{
	PyObject *type = (PyObject *)Py_TYPE(object);
	PyObject *dispatch = type == tensor_type ? NULL : get(type, NAME("__torch_dispatch__"));

	Py_XDECREF(dispatch);
	return dispatch && dispatch != own_dispatch;
}

/* The bytes from a tensor's first item to the end of its last. torch's strides are not negative. */
uint64_t reach_of(const struct dl_tensor *layout)
{
	uint64_t last = 0;

	for (int i = 0; i < layout->ndim; i++) {
		if (!layout->shape[i])
			return 0;
		last += (layout->shape[i] - 1) * layout->strides[i];
	}
	return (last + 1) * (layout->dtype.bits / 8);
}

/* Much quicker than ask_for_layout(), but not for every type or device. */
static bool borrow(PyObject *object, struct torch_tensor *tensor)
{
	struct dl_tensor *layout = &tensor->layout, theirs;

	if (!borrow_layout || borrow_layout(object, &theirs) || theirs.ndim > PyBUF_MAX_NDIM) {
		PyErr_Clear();
		return false;
	}
	layout->ndim = theirs.ndim;
	layout->device = theirs.device;
	layout->byte_offset = (uintptr_t)theirs.data + theirs.byte_offset - (uintptr_t)layout->data;
	for (int i = 0; i < theirs.ndim; i++) {
		layout->shape[i] = theirs.shape[i];
		layout->strides[i] = theirs.strides[i];
	}
	return true;
}

static void ask_for_layout(PyObject *object, struct torch_tensor *tensor)
{
	struct dl_tensor *layout = &tensor->layout;

	layout->ndim = as_numbers(call(object, NAME("stride")), layout->strides);
	as_numbers(get(object, NAME("shape")), layout->shape);
	layout->device.device_type = as_number(get(object, NAME("is_cpu"))) ? DL_CPU : 0;
	layout->byte_offset = as_number(call(object, NAME("storage_offset")));
	layout->byte_offset *= layout->dtype.bits / 8;
}

/* torch raises for a tensor that has no storage, no address or no strides. */
static bool has_memory(PyObject *object, struct torch_tensor *tensor)
{
	struct dl_tensor *layout = &tensor->layout;
	uint64_t size, reach;

	if (is_wrapper(object))
		return false;
	tensor->storage = call(object, NAME("untyped_storage"));
	*layout = (struct dl_tensor){ .shape = tensor->shape, .strides = tensor->strides };
	layout->data = (void *)(uintptr_t)as_number(call(tensor->storage, NAME("data_ptr")));
	size = as_number(call(tensor->storage, NAME("nbytes")));
	tensor->dtype = get(object, NAME("dtype"));
	Py_XDECREF(tensor->dtype);
	if (!tensor->dtype || find_type(tensor->dtype, &layout->dtype) ||
	    (layout->dtype.code == DL_OPAQUE && as_number(get(object, NAME("is_quantized")))))
		return false;
	if (PyErr_Occurred() || !borrow(object, tensor))
		ask_for_layout(object, tensor);
	if (PyErr_Occurred() || layout->ndim > PyBUF_MAX_NDIM)
		return !PyErr_Occurred();
	reach = reach_of(layout);
	return !reach || (layout->data && reach <= size && layout->byte_offset <= size - reach);
}

/* The caller drops the storage. */
int check_memory(PyObject *object, struct torch_tensor *tensor)
{
	tensor->storage = NULL;
	if (has_memory(object, tensor))
		return 0;
	Py_CLEAR(tensor->storage);
	if (!PyErr_Occurred() || PyErr_ExceptionMatches(PyExc_Exception))
		PyErr_Format(
			PyExc_BufferError,
			"this %s does not hold its values in a storage of its own, as with a wrapper or a fake, meta, sparse, nested, quantized or freed tensor; make a plain one, as by full_tensor(), wait(), to_dense() or dequantize()",
			Py_TYPE(object)->tp_name);
	return -1;
}

static bool may_be_complex(struct dl_type type)
{
	return type.code == DL_COMPLEX || type.code == DL_OPAQUE;
}

/* After check_memory(): that the bytes are the values. */
int check_values(PyObject *object, struct torch_tensor *tensor)
{
	if (as_number(call(object, NAME("is_neg"))) ||
	    (may_be_complex(tensor->layout.dtype) && as_number(call(object, NAME("is_conj")))))
		PyErr_SetString(
			PyExc_BufferError,
			"the tensor's sign is not in its bytes; call resolve_conj() and resolve_neg() first");
	return PyErr_Occurred() ? -1 : 0;
}

/* What tensor_from() gave a storage, borrowed; or NULL, with no exception. */
PyObject *lease_of(PyObject *storage)
{
	PyObject **attributes = _PyObject_GetDictPtr(storage);

	return attributes && *attributes ? PyDict_GetItem(*attributes, NAME(LEASE)) : NULL;
}

static void delete_unused(PyObject *capsule)
{
	if (PyCapsule_IsValid(capsule, PLAIN)) {
		struct dl_plain *managed = PyCapsule_GetPointer(capsule, PLAIN);

		managed->deleter(managed);
	}
}

/*
 * Takes @managed over. Its storage gets @lease as an attribute: share_memory_() replaces the data
 * and calls the deleter, while NumPy's views of the old data last as long as the storage.
 */
PyObject *tensor_from(struct dl_plain *managed, PyObject *dtype, PyObject *lease)
{
	bool is_empty = !reach_of(&managed->dl_tensor);
	bool is_opaque = managed->dl_tensor.dtype.code == DL_OPAQUE;
	PyObject *capsule = PyCapsule_New(managed, PLAIN, delete_unused), *tensor, *storage;

	if (!capsule) {
		managed->deleter(managed);
		return NULL;
	}
	if (is_opaque)
		managed->dl_tensor.dtype.code = DL_INT;
	tensor = PyObject_CallOneArg(from_dlpack, capsule);
	Py_DECREF(capsule);
	if (tensor && is_opaque)
		Py_SETREF(tensor, PyObject_CallMethodOneArg(tensor, NAME("view"), dtype));
	/* It needs none of our memory, and a storage of torch's can grow. */
	if (tensor && is_empty) {
		Py_SETREF(tensor, call(tensor, NAME("clone")));
		return tensor;
	}
	storage = call(tensor, NAME("untyped_storage"));
	if (!storage || PyObject_SetAttr(storage, NAME(LEASE), lease))
		Py_CLEAR(tensor);
	Py_XDECREF(storage);
	return tensor;
}

static PyObject *check_tensor(PyObject *module, PyObject *object)
{
	struct torch_tensor tensor;

	if (!is_tensor(object))
		return PyErr_Format(PyExc_TypeError, "give a tensor, not %s",
				    Py_TYPE(object)->tp_name);
	if (check_memory(object, &tensor))
		return NULL;
	Py_DECREF(tensor.storage);
	Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
	{ "check_tensor", check_tensor, METH_O,
	  "Raise BufferError unless a tensor, on any device, has the memory that it claims." },
	{},
};

int add_torch(PyObject *module)
{
	return PyModule_AddFunctions(module, functions);
}
