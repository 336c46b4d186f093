/* SPDX-License-Identifier: MIT */
/* DLPack's types, of version 1.0 at least. */
#ifndef PINBUF_PYTHON_DLPACK_H
#define PINBUF_PYTHON_DLPACK_H

#if !__has_include(<dlpack/dlpack.h>)
#error "dlpack/dlpack.h is missing; install libdlpack-dev, or add its folder to CPPFLAGS"
#endif
#include <dlpack/dlpack.h>

/* What DLPack 1.0 added, for older headers such as Debian 12's. */
#ifndef DLPACK_MAJOR_VERSION
#define DLPACK_FLAG_BITMASK_READ_ONLY 1
#define DLPACK_FLAG_BITMASK_IS_COPIED 2

struct DLManagedTensorVersioned {
	struct {
		uint32_t major, minor;
	} version;
	void *manager_ctx;
	void (*deleter)(struct DLManagedTensorVersioned *self);
	uint64_t flags;
	DLTensor dl_tensor;
};
#endif

/* The names of capsules, which a consumer changes when it takes the tensor over. */
#define PLAIN "dltensor"
#define VERSIONED "dltensor_versioned"

#endif
