// SPDX-License-Identifier: MIT
/* The module pinbuf._native. */
#include "native.h"

static struct PyModuleDef definition = {
	.m_base = PyModuleDef_HEAD_INIT,
	.m_name = "pinbuf._native",
	.m_doc = "The part of pinbuf that is written in C.",
	.m_size = -1,
};

static int (*const parts[])(PyObject *module) = {
	add_buffer, add_checkpoint, add_copies, add_fence, add_gpu,    add_heap,    add_hooks,
	add_keeper, add_lease,	    add_load,	add_numpy, add_pin,    add_process, add_queue,
	add_rows,   add_save,	    add_share,	add_slots, add_stream, add_torch,   add_views,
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
	if (PyModule_AddStringConstant(module, "__version__", pinbuf_version()))
		Py_CLEAR(module);
	for (size_t i = 0; module && i < sizeof(parts) / sizeof(*parts); i++)
		if (parts[i](module))
			Py_CLEAR(module);
	return module;
}
