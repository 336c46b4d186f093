// SPDX-License-Identifier: MIT
/* NVIDIA's driver, declared here so that building needs no toolkit. */
#include "base/util.h"
#include "region/gpu/driver.h"

enum attribute {
	CAN_REGISTER = 99,
	USES_HOST_PAGE_TABLES = 100,
	CAN_REGISTER_READ_ONLY = 113,
};

#define CALLS(X)                                                       \
	X(cuInit, int, unsigned int)                                   \
	X(cuGetErrorString, int, int, const char **)                   \
	X(cuCtxGetDevice, int, int *)                                  \
	X(cuDeviceGet, int, int *, int)                                \
	X(cuDeviceGetAttribute, int, int *, enum attribute, int)       \
	X(cuDevicePrimaryCtxGetState, int, int, unsigned int *, int *) \
	X(cuDevicePrimaryCtxRetain, int, void **, int)                 \
	X(cuDevicePrimaryCtxRelease_v2, int, int)                      \
	X(cuCtxPushCurrent_v2, int, void *)                            \
	X(cuCtxPopCurrent_v2, int, void **)                            \
	X(cuThreadExchangeStreamCaptureMode, int, int *)               \
	X(cuMemHostRegister_v2, int, void *, size_t, unsigned int)     \
	X(cuMemHostUnregister, int, void *)

struct __attribute__((__may_alias__)) calls {
	CALLS(PB_GPU_POINTER)
};

static const char *const symbols[] = { CALLS(PB_GPU_SYMBOL) };

static const struct calls *cuda(const struct pb_gpu *gpu)
{
	return (const struct calls *)gpu->calls;
}

static int start(const struct pb_gpu *gpu)
{
	return cuda(gpu)->cuInit(0);
}

/* A context takes hundreds of MiB of a GPU's memory, so prefer a GPU that has one. */
static int pick_device(struct pb_gpu *gpu)
{
	unsigned int flags;
	int active;

	if (!cuda(gpu)->cuCtxGetDevice(&gpu->device))
		return 0;
	for (int i = 0; !cuda(gpu)->cuDeviceGet(&gpu->device, i); i++)
		if (!cuda(gpu)->cuDevicePrimaryCtxGetState(gpu->device, &flags, &active) && active)
			return 0;
	return cuda(gpu)->cuDeviceGet(&gpu->device, 0);
}

static int require(const struct pb_gpu *gpu, enum attribute attribute)
{
	int value;

	return cuda(gpu)->cuDeviceGetAttribute(&value, attribute, gpu->device) ?:
		       value						       ? 0 :
										 PB_GPU_NOT_SUPPORTED;
}

static int prepare(struct pb_gpu *gpu)
{
	int result = pick_device(gpu) ?: require(gpu, CAN_REGISTER);
	int shares_tables;
	void *context;

	if (result)
		return result;
	/* A GPU that walks the CPU's page tables, as on Grace, has no need to pin. */
	result =
		cuda(gpu)->cuDeviceGetAttribute(&shares_tables, USES_HOST_PAGE_TABLES, gpu->device);
	gpu->pins = !result && !shares_tables;
	/* Never released: registrations end with their context. */
	return result ?: cuda(gpu)->cuDevicePrimaryCtxRetain(&context, gpu->device);
}

/*
 * This runs on whichever thread grows or trims a heap, so it brings a context and leaves the thread
 * as it was. In any but the relaxed mode, it would ruin a graph that another thread is capturing.
 */
static int change_range(const struct pb_gpu *gpu, void *base, size_t size, unsigned int flags)
{
	const struct calls *calls = cuda(gpu);
	int mode = PB_GPU_CAPTURE_RELAXED;
	void *context;
	int result;

	result = flags & PB_GPU_READ_ONLY ? require(gpu, CAN_REGISTER_READ_ONLY) : 0;
	if (!result)
		result = calls->cuDevicePrimaryCtxRetain(&context, gpu->device);
	if (result)
		return result;
	result = calls->cuCtxPushCurrent_v2(context);
	if (result)
		goto release;
	result = calls->cuThreadExchangeStreamCaptureMode(&mode);
	if (result)
		goto pop;

	result = size ? calls->cuMemHostRegister_v2(base, size, flags) :
			calls->cuMemHostUnregister(base);

	calls->cuThreadExchangeStreamCaptureMode(&mode);
pop:
	calls->cuCtxPopCurrent_v2(&context);
release:
	calls->cuDevicePrimaryCtxRelease_v2(gpu->device);
	return result;
}

static const char *describe(const struct pb_gpu *gpu, int result)
{
	const char *text;

	return cuda(gpu)->cuGetErrorString(result, &text) ? "unknown error" : text;
}

const struct pb_gpu_driver pb_cuda_driver = {
	.name = "CUDA",
	.libraries = (const char *const[]){ "libcuda.so.1", NULL },
	.symbols = symbols,
	.symbol_count = ARRAY_SIZE(symbols),
	.start = start,
	.prepare = prepare,
	.change_range = change_range,
	.describe = describe,
};
