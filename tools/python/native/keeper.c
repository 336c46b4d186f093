// SPDX-License-Identifier: MIT
/* The keeper's calls. pinbuf/_keeper.py gives them their signatures. */
#include "native.h"

struct request {
	int (*call)(struct request *request);
	const char *name;
	struct pinbuf_keep_opts opts;
	struct pinbuf *buf;
	PyObject *list, *waiting;
	const struct pinbuf_kept *kept;
	bool is_repeated;
};

static int wait_for_answer(void *unused, int64_t timeout_ns, void *context)
{
	struct request *request = context;
	int err;

	if (timeout_ns != PINBUF_FOREVER)
		request->opts.timeout_ns = Py_MAX(timeout_ns, 1);
	err = request->call(request);
	request->is_repeated = true;
	return err;
}

static int ask(int (*call)(struct request *request), struct request *request, int64_t timeout_ns)
{
	static const struct waiting waiting = { wait_for_answer, .sees_signals = true };

	request->call = call;
	request->opts.struct_size = sizeof(request->opts);
	request->opts.flags |= PINBUF_KEEP_INTERRUPTIBLE;
	return wait_for(NULL, &waiting, timeout_ns, request);
}

static int call_waiting(void *context)
{
	struct request *request = context;
	PyObject *result = PyObject_CallFunction(request->waiting, "KI",
						 (unsigned long long)request->kept->process,
						 request->kept->owner);

	Py_XDECREF(result);
	return result ? 0 : -ECANCELED;
}

static int on_waiting(const struct pinbuf_kept *filler, void *context)
{
	struct request *request = context;

	request->kept = filler;
	return call_python(call_waiting, request);
}

static int call_attach(struct request *request)
{
	request->buf = pinbuf_attach(request->name, &request->opts);
	return request->buf ? 0 : -errno;
}

static PyObject *attach(PyObject *module, PyObject *args)
{
	struct request request = { .opts = { .waiting = on_waiting, .waiting_context = &request } };
	int writable, best_effort, is_private, copy_on_write, err;
	int64_t timeout_ns;
	PyObject *fill;

	if (!PyArg_ParseTuple(args, "yzO&OppppO&O&O:attach", &request.name, &request.opts.tag,
			      to_size, &request.opts.size, &fill, &writable, &best_effort,
			      &is_private, &copy_on_write, to_heap, &request.opts.heap, to_timeout,
			      &timeout_ns, &request.waiting))
		return NULL;
	request.opts.fill = fill == Py_None ? NULL : on_fill;
	request.opts.context = fill;
	request.opts.flags = (writable ? PINBUF_KEEP_WRITABLE : 0) |
			     (best_effort ? PINBUF_KEEP_BEST_EFFORT : 0) |
			     (is_private ? PINBUF_KEEP_PRIVATE : 0) |
			     (copy_on_write ? PINBUF_KEEP_COPY_ON_WRITE : 0);
	err = ask(call_attach, &request, timeout_ns);
	return err ? raise_error(err) : buffer_adopt(request.buf);
}

static int call_publish(struct request *request)
{
	return pinbuf_publish(request->name, request->buf, &request->opts);
}

static PyObject *publish(PyObject *module, PyObject *args)
{
	struct request request = { 0 };
	PyObject *data, *result;
	int64_t timeout_ns;
	Py_buffer view;
	int writable, is_private;

	if (!PyArg_ParseTuple(args, "yOzppO&:publish", &request.name, &data, &request.opts.tag,
			      &writable, &is_private, to_timeout, &timeout_ns) ||
	    get_view(data, &view, PyBUF_C_CONTIGUOUS))
		return NULL;
	request.opts.flags =
		(writable ? PINBUF_KEEP_WRITABLE : 0) | (is_private ? PINBUF_KEEP_PRIVATE : 0);
	request.buf = pinbuf_ref(buffer_of(data)) ?: pinbuf_wrap(view.buf, view.len, NULL, NULL);
	result = none_or_error(request.buf ? ask(call_publish, &request, timeout_ns) : -errno);
	release_memory(pinbuf_unref(request.buf));
	PyBuffer_Release(&view);
	return result;
}

static int call_withdraw(struct request *request)
{
	int err = pinbuf_withdraw(request->name, &request->opts);

	/* The request that was interrupted may have been carried out. */
	return err == -ENOENT && request->is_repeated ? 0 : err;
}

static PyObject *withdraw(PyObject *module, PyObject *args)
{
	struct request request = { 0 };
	int64_t timeout_ns;

	if (!PyArg_ParseTuple(args, "yO&:withdraw", &request.name, to_timeout, &timeout_ns))
		return NULL;
	return none_or_error(ask(call_withdraw, &request, timeout_ns));
}

static int append_kept(void *context)
{
	struct request *request = context;
	const struct pinbuf_kept *kept = request->kept;
	PyObject *fields =
		Py_BuildValue("(NNKsIdNN)", PyUnicode_DecodeFSDefault(kept->name),
			      PyUnicode_DecodeFSDefault(kept->tag), (unsigned long long)kept->size,
			      pinbuf_guarantee_name(kept->guarantee), kept->owner,
			      (double)kept->age_ns / 1e9,
			      PyBool_FromLong(!!(kept->flags & PINBUF_KEEP_WRITABLE)),
			      PyBool_FromLong(!!(kept->flags & PINBUF_KEEP_FILLING)));
	int err = fields && !PyList_Append(request->list, fields) ? 0 : -ECANCELED;

	Py_XDECREF(fields);
	return err;
}

static int on_kept(const struct pinbuf_kept *kept, void *request)
{
	((struct request *)request)->kept = kept;
	return call_python(append_kept, request);
}

static int call_list(struct request *request)
{
	return pinbuf_list_kept(on_kept, request, &request->opts);
}

static PyObject *kept(PyObject *module, PyObject *timeout)
{
	struct request request = { 0 };
	int64_t timeout_ns;
	int err;

	request.list = to_timeout(timeout, &timeout_ns) ? PyList_New(0) : NULL;
	if (!request.list)
		return NULL;
	err = ask(call_list, &request, timeout_ns);
	if (!err)
		return request.list;
	raise_error(err);
	Py_DECREF(request.list);
	return NULL;
}

static PyMethodDef functions[] = {
	{ "attach", attach, METH_VARARGS, NULL },
	{ "publish", publish, METH_VARARGS, NULL },
	{ "withdraw", withdraw, METH_VARARGS, NULL },
	{ "kept", kept, METH_O, NULL },
	{},
};

int add_keeper(PyObject *module)
{
	return PyModule_AddFunctions(module, functions);
}
