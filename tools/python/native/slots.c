// SPDX-License-Identifier: MIT
/* A handle of a slot pool. pinbuf.SlotPool adds what multiprocessing needs. */
#include "native.h"

#include <structmember.h>

struct slots {
	struct handle handle;
	/* As at the start: only the fields that never change are read. */
	struct pinbuf_slots_info info;
	/* Made on first need, or -1. A spawned child gets it long after it was pickled. */
	int fd;
};

static void close_pool(void *pool)
{
	pinbuf_slots_close(pool);
}

static PyObject *adopt(PyTypeObject *type, struct pinbuf_slots *pool)
{
	PyObject *self = handle_new(type, pool, close_pool);
	struct slots *slots = (struct slots *)self;
	int err;

	if (!self)
		return NULL;
	slots->fd = -1;
	slots->info.struct_size = sizeof(slots->info);
	err = pinbuf_get_slots_info(pool, &slots->info);
	if (err) {
		raise_error(err);
		Py_CLEAR(self);
	}
	return self;
}

static PyObject *slots_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
	static const char *const names[] = { "slot_size", "count",	 "name",
					     "alignment", "best_effort", NULL };
	struct pinbuf_region_opts opts = { .struct_size = sizeof(opts) };
	struct pinbuf_slots *pool;
	size_t slot_size, count;
	int best_effort = false;

	if (!parse(args, kwargs, "O&O&|$zO&p:SlotPool", names, to_size, &slot_size, to_size, &count,
		   &opts.name, to_size, &opts.alignment, &best_effort))
		return NULL;
	opts.flags = best_effort ? PINBUF_REGION_BEST_EFFORT : 0;
	without_gil(pool = pinbuf_slots_new(slot_size, count, &opts));
	return adopt(type, pool);
}

static PyObject *from_fd(PyObject *type, PyObject *args, PyObject *kwargs)
{
	static const char *const names[] = { "", "best_effort", NULL };
	struct pinbuf_receive_opts opts = { .struct_size = sizeof(opts) };
	struct pinbuf_slots *pool;
	int fd, best_effort = false;
	PyObject *file;

	if (!parse(args, kwargs, "O|$p:from_fd", names, &file, &best_effort))
		return NULL;
	fd = PyObject_AsFileDescriptor(file);
	if (fd < 0)
		return NULL;
	opts.flags = best_effort ? PINBUF_RECEIVE_BEST_EFFORT : 0;
	without_gil(pool = pinbuf_slots_open(fd, &opts));
	return adopt((PyTypeObject *)type, pool);
}

static PyObject *get_fd(PyObject *self, PyObject *unused)
{
	struct pinbuf_slots *pool = handle_get(self);
	struct slots *slots = (struct slots *)self;

	if (!pool)
		return NULL;
	if (slots->fd < 0)
		slots->fd = pinbuf_slots_fd(pool);
	return number_or_error(slots->fd);
}

static void close_fd(struct slots *slots)
{
	if (slots->fd >= 0)
		close(slots->fd);
	slots->fd = -1;
}

static PyObject *slots_close(PyObject *self, PyObject *unused)
{
	close_fd((struct slots *)self);
	return handle_close(self, NULL);
}

static void dealloc(PyObject *self)
{
	close_fd((struct slots *)self);
	handle_dealloc(self);
}

static int wait_for_slot(void *pool, int64_t timeout_ns, void *unused)
{
	return pinbuf_slots_acquire(pool, timeout_ns);
}

static const struct waiting waiting = {
	wait_for_slot,
	.timed_out = "no slot came free in time; release some, wait longer, or make a larger pool",
};

static PyObject *acquire(PyObject *self, PyObject *args, PyObject *kwargs)
{
	static const char *const names[] = { "timeout", NULL };
	int64_t timeout_ns = PINBUF_FOREVER;
	int slot;

	if (!parse(args, kwargs, "|O&:acquire", names, to_timeout, &timeout_ns))
		return NULL;
	slot = wait_for(self, &waiting, timeout_ns, NULL);
	/* A close by another thread meanwhile has released the slot again. */
	return slot < 0 || !handle_get(self) ? NULL : PyLong_FromLong(slot);
}

static PyObject *release(PyObject *self, PyObject *number)
{
	int slot;
	struct pinbuf_slots *pool = PyArg_Parse(number, "i", &slot) ? handle_get(self) : NULL;

	return pool ? none_or_error(pinbuf_slots_release(pool, slot)) : NULL;
}

static PyObject *offer(PyObject *self, PyObject *number)
{
	int slot;
	struct pinbuf_slots *pool = PyArg_Parse(number, "i", &slot) ? handle_get(self) : NULL;

	return pool ? number_or_error(pinbuf_slots_offer(pool, slot)) : NULL;
}

static PyObject *claim(PyObject *self, PyObject *number)
{
	long long ticket;
	struct pinbuf_slots *pool = PyArg_Parse(number, "L", &ticket) ? handle_get(self) : NULL;

	return pool ? number_or_error(pinbuf_slots_claim(pool, ticket)) : NULL;
}

static PyObject *recover(PyObject *self, PyObject *unused)
{
	struct pinbuf_slots *pool = handle_get(self);

	return pool ? number_or_error(pinbuf_slots_recover(pool)) : NULL;
}

static Py_ssize_t length(PyObject *self)
{
	return ((struct slots *)self)->info.count;
}

static PyObject *subscript(PyObject *self, PyObject *number)
{
	const struct pinbuf_slots_info *info = &((struct slots *)self)->info;
	Py_ssize_t slot = PyNumber_AsSsize_t(number, PyExc_IndexError);
	struct pinbuf_slots *pool = PyErr_Occurred() ? NULL : handle_get(self);

	if (!pool)
		return NULL;
	if (slot < 0 || slot >= length(self))
		return PyErr_Format(PyExc_IndexError, "there is no slot %zd; the pool has 0 to %zd",
				    slot, length(self) - 1);
	return buffer_adopt(
		pinbuf_slice(pinbuf_slots_buffer(pool), slot * info->stride, info->slot_size));
}

static PyObject *get_free(PyObject *self, void *unused)
{
	struct pinbuf_slots_info info = { .struct_size = sizeof(info) };
	struct pinbuf_slots *pool = handle_get(self);

	if (!pool)
		return NULL;
	return number_or_error(pinbuf_get_slots_info(pool, &info) ?: (int64_t)info.free);
}

static PyObject *get_buffer(PyObject *self, void *unused)
{
	struct pinbuf_slots *pool = handle_get(self);

	return pool ? buffer_adopt(pinbuf_ref(pinbuf_slots_buffer(pool))) : NULL;
}

static PyMethodDef methods[] = {
	{ "from_fd", WITH_KEYWORDS(from_fd), KEYWORDS | METH_CLASS,
	  "from_fd($type, fd, /, *, best_effort=False)\n--\n\n"
	  "Open the pool behind a descriptor, which stays open." },
	{ "fileno", get_fd, METH_NOARGS,
	  "fileno($self, /)\n--\n\nA descriptor for from_fd(). The handle owns it." },
	{ "acquire", WITH_KEYWORDS(acquire), KEYWORDS,
	  "acquire($self, timeout=None)\n--\n\nWait for a free slot, and return its number." },
	{ "release", release, METH_O, "release($self, slot, /)\n--\n\nMake a slot free." },
	{ "offer", offer, METH_O,
	  "offer($self, slot, /)\n--\n\nGive a slot up, and return a ticket for claim()." },
	{ "claim", claim, METH_O,
	  "claim($self, ticket, /)\n--\n\nTake a slot that was offered, and return its number." },
	{ "recover", recover, METH_NOARGS,
	  "recover($self, /)\n--\n\nFree the slots of dead processes, and return how many." },
	{ "close", slots_close, METH_NOARGS,
	  "close($self, /)\n--\n\nRelease this handle's slots. Buffers stay valid." },
	{ "__enter__", handle_enter, METH_NOARGS, NULL },
	{ "__exit__", slots_close, METH_VARARGS, NULL },
	{},
};

static PyMemberDef members[] = {
	{ "id", T_ULONGLONG, offsetof(struct slots, info.id), READONLY,
	  "A number that is the same for all handles of one pool." },
	{ "slot_size", T_PYSSIZET, offsetof(struct slots, info.slot_size), READONLY,
	  "The bytes of a slot." },
	{ "stride", T_PYSSIZET, offsetof(struct slots, info.stride), READONLY,
	  "The bytes from one slot's start to the next one's." },
	{},
};

static PyGetSetDef properties[] = {
	{ "free", get_free, .doc = "How many slots were free a moment ago." },
	{ "buffer", get_buffer, .doc = "All slots as one buffer." },
	{ "closed", handle_closed, .doc = "Whether close() was called." },
	{},
};

static PyMappingMethods mapping = { .mp_length = length, .mp_subscript = subscript };

static PyTypeObject slots_type = {
	TYPE_HEAD,
	.tp_name = "pinbuf._native.Slots",
	.tp_doc = "Slots(slot_size, count, *, name=None, alignment=0, best_effort=False)\n--\n\n"
		  "The base of pinbuf.SlotPool.",
	.tp_basicsize = sizeof(struct slots),
	.tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
	.tp_new = slots_new,
	.tp_dealloc = dealloc,
	.tp_as_mapping = &mapping,
	.tp_methods = methods,
	.tp_members = members,
	.tp_getset = properties,
};

/* A slot that this process holds for as long as the object lives, or until it is offered. */
struct slot {
	PyObject base;
	PyObject *pool, *buffer, *weak_references;
	pid_t holder;
	int number;
};

static PyObject *slot_new(PyTypeObject *type, PyObject *args, PyObject *kwargs)
{
	struct slot *slot;
	PyObject *pool;
	int number;

	if (!PyArg_ParseTuple(args, "O!i:Slot", &slots_type, &pool, &number))
		return NULL;
	slot = (struct slot *)type->tp_alloc(type, 0);
	if (!slot)
		return NULL;
	slot->pool = Py_NewRef(pool);
	slot->holder = getpid();
	slot->number = number;
	slot->buffer = subscript(pool, PyTuple_GET_ITEM(args, 1));
	if (!slot->buffer)
		Py_CLEAR(slot);
	return (PyObject *)slot;
}

static PyObject *slot_offer(PyObject *self, PyObject *unused)
{
	struct slot *slot = (struct slot *)self;
	struct pinbuf_slots *pool = handle_get(slot->pool);

	slot->holder = 0;
	return pool ? number_or_error(pinbuf_slots_offer(pool, slot->number)) : NULL;
}

/* The release keeps the GIL, which keeps the pool open. It gives no memory back, and never waits. */
static void slot_dealloc(PyObject *self)
{
	struct slot *slot = (struct slot *)self;
	struct handle *pool = (struct handle *)slot->pool;

	if (slot->weak_references)
		PyObject_ClearWeakRefs(self);
	if (slot->holder == getpid() && !pool->closed)
		pinbuf_slots_release(pool->object, slot->number);
	Py_XDECREF(slot->buffer);
	Py_DECREF(slot->pool);
	Py_TYPE(self)->tp_free(self);
}

static PyMethodDef slot_methods[] = {
	{ "offer", slot_offer, METH_NOARGS, "Give the slot up, and return a ticket for it." },
	{},
};

static PyMemberDef slot_members[] = {
	{ "pool", T_OBJECT_EX, offsetof(struct slot, pool), READONLY, NULL },
	{ "buffer", T_OBJECT_EX, offsetof(struct slot, buffer), READONLY, NULL },
	{},
};

static PyTypeObject slot_type = {
	TYPE_HEAD,
	.tp_name = "pinbuf._native.Slot",
	.tp_doc = "Slot(pool, number, /)\n--\n\nReleases a slot when it is dropped.",
	.tp_basicsize = sizeof(struct slot),
	.tp_weaklistoffset = offsetof(struct slot, weak_references),
	.tp_flags = Py_TPFLAGS_DEFAULT,
	.tp_new = slot_new,
	.tp_dealloc = slot_dealloc,
	.tp_methods = slot_methods,
	.tp_members = slot_members,
};

int add_slots(PyObject *module)
{
	return PyModule_AddType(module, &slots_type) ?: PyModule_AddType(module, &slot_type);
}
