/* SPDX-License-Identifier: MIT */
/* torch, as far as its Python interface shows it. The build needs none of its headers. */
#ifndef PINBUF_PYTHON_TORCH_H
#define PINBUF_PYTHON_TORCH_H

#include "native.h"

#include "dlpack.h"

/* A tensor, whose memory @storage keeps. */
struct torch_tensor {
	PyObject *storage;
	PyObject *dtype; /* borrowed: torch keeps them all */
	struct dl_tensor layout;
	int64_t shape[PyBUF_MAX_NDIM];
	int64_t strides[PyBUF_MAX_NDIM];
};

/* torch.c: is_tensor() never imports torch, and never fails. */
bool is_tensor(PyObject *object);
int check_memory(PyObject *object, struct torch_tensor *tensor);
int check_values(PyObject *object, struct torch_tensor *tensor);
uint64_t reach_of(const struct dl_tensor *layout);
int find_type(PyObject *dtype, struct dl_type *type);
PyObject *lease_of(PyObject *storage);
PyObject *tensor_from(struct dl_plain *managed, PyObject *dtype, PyObject *lease);

#endif
