// SPDX-License-Identifier: MIT
/* The module pinbuf._native. */
#include "native.h"

static struct PyModuleDef definition = {
	.m_base = PyModuleDef_HEAD_INIT,
	.m_name = "pinbuf._native",
	.m_doc = "The part of pinbuf that is written in C.",
	.m_size = -1,
};

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
	PyObject *module;

	/* Calls that the other copy lacks would go to ours, which does not know its objects. */
	if (strcmp(pinbuf_version(), PINBUF_VERSION))
		return PyErr_Format(
			PyExc_ImportError,
			"the process has libpinbuf %s and this package is %s; use one version of both",
			pinbuf_version(), PINBUF_VERSION);
	module = PyModule_Create(&definition);
	if (!module)
		return NULL;
	if (PyModule_AddStringConstant(module, "__version__", pinbuf_version()) ||
	    add_buffer(module) || add_copies(module) || add_load(module) || add_numpy(module) ||
	    add_process(module) || add_rows(module) || add_save(module) || add_slots(module) ||
	    add_stream(module) || add_views(module) || add_keeper(module))
		Py_CLEAR(module);
	return module;
}
