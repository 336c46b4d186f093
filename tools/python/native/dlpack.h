/* SPDX-License-Identifier: MIT */
/* The part of DLPack 1's binary interface that we use, so that the build needs no header of it. */
#ifndef PINBUF_PYTHON_DLPACK_H
#define PINBUF_PYTHON_DLPACK_H

#include <stdint.h>

enum {
	DL_CPU = 1,
	DL_CUDA_HOST = 3,
	DL_ROCM_HOST = 11
};
enum {
	DL_INT,
	DL_UINT,
	DL_FLOAT,
	DL_OPAQUE,
	DL_BFLOAT,
	DL_COMPLEX
};
enum {
	DL_READ_ONLY = 1 << 0,
	DL_IS_COPIED = 1 << 1
};

struct dl_type {
	uint8_t code, bits;
	uint16_t lanes;
};

struct dl_tensor {
	void *data;
	struct {
		int32_t device_type, device_id;
	} device;
	int32_t ndim;
	struct dl_type dtype;
	int64_t *shape;
	int64_t *strides; /* in items; NULL if they are packed */
	uint64_t byte_offset;
};

/* From before DLPack 1.0. */
struct dl_plain {
	struct dl_tensor dl_tensor;
	void *manager_ctx;
	void (*deleter)(struct dl_plain *self);
};

struct dl_versioned {
	struct {
		uint32_t major, minor;
	} version;
	void *manager_ctx;
	void (*deleter)(struct dl_versioned *self);
	uint64_t flags;
	struct dl_tensor dl_tensor;
};

/* A producer's table of calls in C, which is the attribute __dlpack_c_exchange_api__ of its type. */
struct dl_exchange {
	struct {
		struct {
			uint32_t major, minor;
		} version;
		void *prev_api;
	} header;
	void *others[3];
	int (*dltensor_from_py_object_no_sync)(void *object, struct dl_tensor *borrowed);
	void *current_work_stream;
};

/* The names of capsules, which a consumer changes when it takes the tensor over. */
#define PLAIN "dltensor"
#define VERSIONED "dltensor_versioned"
#define EXCHANGE "dlpack_exchange_api"

#endif
