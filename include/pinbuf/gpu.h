/* SPDX-License-Identifier: MIT */
/* Registering memory with a GPU's driver, which is loaded at run time. */
#ifndef PINBUF_GPU_H
#define PINBUF_GPU_H

#include <pinbuf/hook.h>

PINBUF_BEGIN_DECLS

/**
 * enum pinbuf_gpu - a GPU driver
 * @PINBUF_GPU_AUTO: CUDA if it has a GPU, or else HIP
 * @PINBUF_GPU_CUDA: NVIDIA's, in libcuda.so.1
 * @PINBUF_GPU_HIP: AMD's, in libamdhip64.so
 * @PINBUF_GPU_OPTIONAL: a flag to add to one of those: a region that the driver refuses is used
 *                       unregistered, where otherwise the call that needs it fails
 */
enum pinbuf_gpu {
	PINBUF_GPU_AUTO,
	PINBUF_GPU_CUDA,
	PINBUF_GPU_HIP,
	PINBUF_GPU_OPTIONAL = 1 << 8,
};

/**
 * pinbuf_hook_add_gpu() - register a heap's regions, present and future, with a GPU driver
 * @heap: the heap; see pinbuf_default_heap()
 * @gpu: the driver
 *
 * Every GPU of that driver can then copy from and to the heap's blocks asynchronously. The hook
 * declares PINBUF_HOOK_PINS only where the driver is known to pin. On the private default heap it
 * also declares PINBUF_HOOK_IN_PLACE. PINBUF_REGISTER=cuda|hip|auto adds it to both default heaps,
 * and auto as an optional one.
 *
 * CUDA needs a context. The first call takes the primary one of the calling thread's GPU, or else
 * of the first GPU in use, or else of GPU 0, and keeps it. As after any use of a GPU, a child
 * that is forked later cannot use one.
 *
 * Allocating and freeing may call the driver, so do neither in the callback of a GPU stream.
 *
 * This code has not run on a GPU, only against a stand-in for the drivers.
 *
 * Return: a hook for pinbuf_hook_remove(), or NULL with ENODEV if there is no driver or no GPU
 * that can register memory, EEXIST if the heap has this hook already, or as pinbuf_hook_add().
 */
struct pinbuf_hook *pinbuf_hook_add_gpu(struct pinbuf_heap *heap, enum pinbuf_gpu gpu);

/**
 * pinbuf_gpu_refusal() - tell whether a GPU's driver has ever refused a region of this process
 *
 * Return: the driver's own number for the last such error, or 0.
 */
int pinbuf_gpu_refusal(void);

PINBUF_END_DECLS

#endif
