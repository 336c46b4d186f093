// SPDX-License-Identifier: MIT
/* Buffers across processes. pinbuf/_share.py gives these calls their signatures. */
#include "native.h"

#include <poll.h>

struct transfer {
	struct pollfd socket;
	bool polls;
	struct pinbuf *buf;
	struct pinbuf_send_opts send;
	struct pinbuf_receive_opts receive;
	uint64_t tag;
};

static int attempt(struct transfer *transfer)
{
	if (transfer->socket.events == POLLOUT)
		return pinbuf_send(transfer->socket.fd, transfer->buf, &transfer->send);
	transfer->buf = pinbuf_receive(transfer->socket.fd, &transfer->tag, &transfer->receive);
	return transfer->buf ? 0 : -errno;
}

/* A socket with a timeout does not block by itself. -EINTR asks for another turn. */
static int wait_for_socket(void *unused, int64_t timeout_ns, void *context)
{
	struct timespec left = { timeout_ns / NS_PER_SECOND, timeout_ns % NS_PER_SECOND };
	struct transfer *transfer = context;
	int err = attempt(transfer);

	if (err != -EAGAIN || !transfer->polls)
		return err;
	return ppoll(&transfer->socket, 1, &left, NULL) ? -EINTR : -ETIMEDOUT;
}

/* Waits as the socket's own methods do. */
static int run(struct transfer *transfer, int64_t timeout_ns)
{
	static const struct waiting waiting = { wait_for_socket, "the socket's timeout has passed",
						.sees_signals = true };

	transfer->polls = timeout_ns > 0;
	return wait_for(NULL, &waiting, timeout_ns, transfer);
}

static PyObject *send_buffer(PyObject *module, PyObject *args)
{
	struct transfer transfer = { .socket.events = POLLOUT,
				     .send.struct_size = sizeof(transfer.send) };
	int64_t timeout_ns;
	int read_only;

	if (!PyArg_ParseTuple(args, "iO&O&O&p", &transfer.socket.fd, to_timeout, &timeout_ns,
			      to_buffer, &transfer.buf, to_unsigned, &transfer.send.tag,
			      &read_only))
		return NULL;
	transfer.send.flags = read_only ? PINBUF_SHARE_READ_ONLY : 0;
	return none_or_error(run(&transfer, timeout_ns));
}

static const struct pinbuf_receive_opts shareable = { .struct_size = sizeof(shareable),
						      .flags = PINBUF_REGION_SHAREABLE };

static PyObject *receive_buffer(PyObject *module, PyObject *args)
{
	struct transfer transfer = { .socket.events = POLLIN, .receive = shareable };
	PyTypeObject *type;
	int64_t timeout_ns;
	size_t max_size;

	if (!PyArg_ParseTuple(args, "O!iO&O&O&", &PyType_Type, &type, &transfer.socket.fd,
			      to_timeout, &timeout_ns, to_heap, &transfer.receive.heap, to_size,
			      &max_size))
		return NULL;
	transfer.receive.max_size = max_size;
	if (run(&transfer, timeout_ns))
		return NULL;
	return Py_BuildValue("(NK)", buffer_adopt_as(type, transfer.buf),
			     (unsigned long long)transfer.tag);
}

static PyObject *new_shared(PyObject *module, PyObject *args)
{
	struct pinbuf_region_opts opts = { .struct_size = sizeof(opts) };
	struct pinbuf *buf;
	PyTypeObject *type;
	int huge, flags;
	PyObject *node;
	size_t size;

	if (!PyArg_ParseTuple(args, "O!O&spOO&", &PyType_Type, &type, to_size, &size, &opts.name,
			      &huge, &node, to_heap, &opts.heap))
		return NULL;
	flags = placement(node, huge, &opts.node);
	if (flags < 0)
		return NULL;
	opts.flags = flags | PINBUF_REGION_SHAREABLE;
	without_gil(buf = pinbuf_new_region(size, &opts));
	return buffer_adopt_as(type, buf);
}

static PyObject *share_fd(PyObject *module, PyObject *buffer)
{
	struct pinbuf *buf;
	uint64_t offset;
	int fd;

	if (!to_buffer(buffer, &buf))
		return NULL;
	fd = pinbuf_share_fd(buf, 0, &offset);
	return fd < 0 ? raise_error(fd) : Py_BuildValue("(iK)", fd, (unsigned long long)offset);
}

static PyObject *from_fd(PyObject *module, PyObject *args)
{
	size_t offset, size;
	struct pinbuf *buf;
	PyTypeObject *type;
	int fd;

	if (!PyArg_ParseTuple(args, "O!iO&O&", &PyType_Type, &type, &fd, to_size, &offset, to_size,
			      &size))
		return NULL;
	without_gil(buf = pinbuf_from_fd(fd, offset, size, &shareable));
	return buffer_adopt_as(type, buf);
}

static PyMethodDef functions[] = {
	{ "send", send_buffer, METH_VARARGS, NULL },
	{ "receive", receive_buffer, METH_VARARGS, NULL },
	{ "new_shared", new_shared, METH_VARARGS, NULL },
	{ "share_fd", share_fd, METH_O, NULL },
	{ "from_fd", from_fd, METH_VARARGS, NULL },
	{},
};

int add_share(PyObject *module)
{
	return PyModule_AddFunctions(module, functions);
}
