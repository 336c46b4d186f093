// SPDX-License-Identifier: MIT
/* The callbacks of long calls: to fill a buffer, and for progress, which lets Ctrl-C end them. */
#include "native.h"

struct report {
	PyObject *callback;
	unsigned long long done, total;
};

static int tell(void *context)
{
	struct report *report = context;
	PyObject *result;

	if (PyErr_Occurred() || PyErr_CheckSignals())
		return -1;
	if (report->callback == Py_None)
		return 0;
	result = PyObject_CallFunction(report->callback, "KN", report->done,
				       size_or_none(report->total));
	Py_XDECREF(result);
	return result ? 0 : -1;
}

/* Runs without the GIL, on the thread that made the call, where its exception then waits. */
int on_progress(uint64_t done, uint64_t total, void *context)
{
	struct progress *progress = context;
	int err;

	/* Taking the GIL can cost milliseconds, so signals alone seldom get it. */
	if (progress->callback == Py_None && now_ns() < progress->next_check)
		return 0;
	err = call_python(tell, &(struct report){ progress->callback, done, total });
	progress->next_check = now_ns() + SIGNAL_CHECK_NS;
	return !!err;
}

struct progress no_progress(void)
{
	return (struct progress){ Py_None, now_ns() + SIGNAL_CHECK_NS };
}

struct filling {
	PyObject *fill;
	struct pinbuf *buf;
};

/* An exception waits on the calling thread until the call has returned. */
static int call_fill(void *context)
{
	struct filling *filling = context;
	PyObject *result =
		PyObject_CallFunction(filling->fill, "N", buffer_adopt(pinbuf_ref(filling->buf)));

	Py_XDECREF(result);
	return result ? 0 : -ECANCELED;
}

int on_fill(struct pinbuf *buf, void *fill)
{
	return call_python(call_fill, &(struct filling){ fill, buf });
}
