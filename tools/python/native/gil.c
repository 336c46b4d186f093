// SPDX-License-Identifier: MIT
/* Leaving Python and entering it, on any thread and at any time, its exit included. */
#include "native.h"

#include <pthread.h>

#if PY_VERSION_HEX < 0x030d0000
#define PyThreadState_GetUnchecked _PyThreadState_UncheckedGet
#endif

/*
 * Once it shuts down, Python before 3.14 ends any other thread that asks for the GIL. Workers may
 * be using that thread's stack, and unwinding one of torch's destructors aborts. So it sleeps.
 */
static void sleep_for_ever(void *unused)
{
	for (;;)
		pause();
}

void take_gil(PyThreadState *own)
{
	pthread_cleanup_push(sleep_for_ever, NULL);
	PyEval_RestoreThread(own);
	pthread_cleanup_pop(false);
}

int call_python(int (*call)(void *context), void *context)
{
	PyGILState_STATE gil;
	int result;

	if (!Py_IsInitialized() && !PyGILState_GetThisThreadState())
		return -ECANCELED;
	pthread_cleanup_push(sleep_for_ever, NULL);
	gil = PyGILState_Ensure();
	result = call(context);
	PyGILState_Release(gil);
	pthread_cleanup_pop(false);
	return result;
}

struct absence leave_python(void)
{
	PyThreadState *own = PyGILState_GetThisThreadState();
	struct absence absence = {};

	if (own && own == PyThreadState_GetUnchecked()) {
		PyErr_Fetch(&absence.kind, &absence.value, &absence.trace);
		absence.own = PyEval_SaveThread();
	}
	return absence;
}

void return_to_python(struct absence absence)
{
	if (!absence.own)
		return;
	take_gil(absence.own);
	PyErr_Restore(absence.kind, absence.value, absence.trace);
}
