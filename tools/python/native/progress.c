// SPDX-License-Identifier: MIT
/* The progress callback of loads and saves, which also lets Ctrl-C end them. */
#include "native.h"

/* Runs without the GIL, on the thread that made the call, where its exception then waits. */
int on_progress(uint64_t done, uint64_t total, void *context)
{
	struct progress *progress = context;
	PyGILState_STATE gil;
	int failed;

	/* Taking the GIL can cost milliseconds, so signals alone seldom get it. */
	if (progress->callback == Py_None && now_ns() < progress->next_check)
		return 0;
	gil = PyGILState_Ensure();
	failed = PyErr_Occurred() || PyErr_CheckSignals();
	if (!failed && progress->callback != Py_None) {
		PyObject *result =
			PyObject_CallFunction(progress->callback, "KN", (unsigned long long)done,
					      total == PINBUF_UNLIMITED ?
						      Py_NewRef(Py_None) :
						      PyLong_FromUnsignedLongLong(total));

		failed = !result;
		Py_XDECREF(result);
	}
	PyGILState_Release(gil);
	progress->next_check = now_ns() + SIGNAL_CHECK_NS;
	return failed;
}

struct progress no_progress(void)
{
	return (struct progress){ Py_None, now_ns() + SIGNAL_CHECK_NS };
}
