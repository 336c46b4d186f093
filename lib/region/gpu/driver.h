/* SPDX-License-Identifier: MIT */
/* What differs between GPU drivers. Each call returns the driver's result: 0, or its error. */
#ifndef PB_REGION_GPU_DRIVER_H
#define PB_REGION_GPU_DRIVER_H

#include <stdbool.h>
#include <stddef.h>

/* CUDA and HIP agree on these numbers. */
#define PB_GPU_OUT_OF_MEMORY 2
#define PB_GPU_ALREADY_REGISTERED 712
#define PB_GPU_NOT_SUPPORTED 801
#define PB_GPU_PORTABLE 1
#define PB_GPU_READ_ONLY 8
#define PB_GPU_CAPTURE_RELAXED 2

/* A driver that is loaded and has a GPU. It stays until the process ends. */
struct pb_gpu {
	const struct pb_gpu_driver *driver;
	int device;
	bool pins; /* registered pages can be neither swapped nor moved */
	void *calls[]; /* one for each of the driver's symbols */
};

struct pb_gpu_driver {
	const char *name;
	const char *const *libraries; /* best first, up to a NULL */
	const char *const *symbols;
	size_t symbol_count;

	/* Fails without a GPU, and in a child that was forked after the driver had started. */
	int (*start)(const struct pb_gpu *gpu);
	/* Picks the device, and finds out whether it pins. */
	int (*prepare)(struct pb_gpu *gpu);
	/* Registers a range, or unregisters it if @size is 0. */
	int (*change_range)(const struct pb_gpu *gpu, void *base, size_t size, unsigned int flags);
	const char *(*describe)(const struct pb_gpu *gpu, int result);
};

/*
 * A driver lists its calls as X(name, type of the result, types of the arguments). These make a
 * struct of that list, to lay over pb_gpu's calls, and the matching symbols.
 */
#define PB_GPU_POINTER(name, result, ...) result (*(name))(__VA_ARGS__);
#define PB_GPU_SYMBOL(name, ...) #name,

extern const struct pb_gpu_driver pb_cuda_driver, pb_hip_driver;

#endif
