// SPDX-License-Identifier: MIT
/* AMD's runtime, declared here so that building needs no ROCm. */
#include "base/util.h"
#include "region/gpu/driver.h"

#define INVALID_VALUE 1

#define CALLS(X)                                              \
	X(hipGetDeviceCount, int, int *)                      \
	X(hipGetErrorString, const char *, int)               \
	X(hipGetLastError, int, void)                         \
	X(hipThreadExchangeStreamCaptureMode, int, int *)     \
	X(hipHostRegister, int, void *, size_t, unsigned int) \
	X(hipHostUnregister, int, void *)

struct __attribute__((__may_alias__)) calls {
	CALLS(PB_GPU_POINTER)
};

static const char *const symbols[] = { CALLS(PB_GPU_SYMBOL) };

static const struct calls *hip(const struct pb_gpu *gpu)
{
	return (const struct calls *)gpu->calls;
}

/* HIP remembers a thread's last error, and the program would take ours for its own. */
static int forget(const struct pb_gpu *gpu, int result)
{
	if (result)
		hip(gpu)->hipGetLastError();
	return result;
}

static int start(const struct pb_gpu *gpu)
{
	int count;

	return forget(gpu, hip(gpu)->hipGetDeviceCount(&count));
}

/* ROCm follows registered pages as the kernel moves or swaps them. */
static int prepare(struct pb_gpu *gpu)
{
	gpu->pins = false;
	return 0;
}

/* As for CUDA, without the context. */
static int change_range(const struct pb_gpu *gpu, void *base, size_t size, unsigned int flags)
{
	const struct calls *calls = hip(gpu);
	int mode = PB_GPU_CAPTURE_RELAXED;
	int result = calls->hipThreadExchangeStreamCaptureMode(&mode);

	if (!result) {
		result = size ? calls->hipHostRegister(base, size, flags) :
				calls->hipHostUnregister(base);
		calls->hipThreadExchangeStreamCaptureMode(&mode);
	}
	/* It has this one error for every cause, and the range is valid. */
	return forget(gpu, result) == INVALID_VALUE ? PB_GPU_OUT_OF_MEMORY : result;
}

static const char *describe(const struct pb_gpu *gpu, int result)
{
	return hip(gpu)->hipGetErrorString(result);
}

const struct pb_gpu_driver pb_hip_driver = {
	.name = "HIP",
	/* The name without a number comes only with ROCm's headers, or inside PyTorch. */
	.libraries = (const char *const[]){ "libamdhip64.so", "libamdhip64.so.7",
					    "libamdhip64.so.6", "libamdhip64.so.5", NULL },
	.symbols = symbols,
	.symbol_count = ARRAY_SIZE(symbols),
	.start = start,
	.prepare = prepare,
	.change_range = change_range,
	.describe = describe,
};
