// SPDX-License-Identifier: MIT
/* The library's errors as exceptions. */
#include "native.h"

PyObject *raise_text(int number, const char *text)
{
	PyObject *error =
		PyObject_CallFunction(PyExc_OSError, "iN", number,
				      PyUnicode_DecodeUTF8(text, strlen(text), "backslashreplace"));

	if (error)
		PyErr_SetObject((PyObject *)Py_TYPE(error), error);
	Py_XDECREF(error);
	return NULL;
}

PyObject *raise_error(int number)
{
	/* A callback or a signal handler that ended the call has the better reason. */
	return PyErr_Occurred() ? NULL : raise_text(abs(number), pinbuf_last_error());
}

PyObject *none_or_error(int result)
{
	if (result < 0 || PyErr_Occurred())
		return raise_error(result);
	Py_RETURN_NONE;
}

PyObject *number_or_error(int64_t result)
{
	return result < 0 ? raise_error(result) : PyLong_FromLongLong(result);
}
