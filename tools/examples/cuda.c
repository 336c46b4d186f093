// SPDX-License-Identifier: MIT
/*
 * Registers a heap's regions with CUDA through a hook, and times transfers beside the driver's own
 * pinned memory (cuMemHostAlloc() is what cudaHostAlloc() does) and pageable memory. It builds
 * without the toolkit, loads the driver at run time, and skips if there is no GPU.
 */
#include <dlfcn.h>
#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <pinbuf/pinbuf.h>

#define SIZE ((size_t)256 << 20)
#define ROUNDS 20
#define CU_MEMHOSTREGISTER_PORTABLE 1
#define CUDA_ERROR_OUT_OF_MEMORY 2

struct CUctx_st;

/* The driver's calls, under the names that cuda.h resolves to. Each returns a CUresult. */
#define DRIVER_CALLS(X)                                              \
	X(cuGetErrorString, unsigned int, const char **)             \
	X(cuInit, unsigned int)                                      \
	X(cuDeviceGet, int *, int)                                   \
	X(cuDevicePrimaryCtxRetain, struct CUctx_st **, int)         \
	X(cuCtxPushCurrent_v2, struct CUctx_st *)                    \
	X(cuCtxPopCurrent_v2, struct CUctx_st **)                    \
	X(cuCtxSynchronize, void)                                    \
	X(cuMemHostRegister_v2, void *, size_t, unsigned int)        \
	X(cuMemHostUnregister, void *)                               \
	X(cuMemHostAlloc, void **, size_t, unsigned int)             \
	X(cuMemFreeHost, void *)                                     \
	X(cuMemAlloc_v2, unsigned long long *, size_t)               \
	X(cuMemFree_v2, unsigned long long)                          \
	X(cuMemcpyHtoD_v2, unsigned long long, const void *, size_t) \
	X(cuMemcpyDtoH_v2, void *, unsigned long long, size_t)

#define DECLARE(name, ...) static unsigned int (*(name))(__VA_ARGS__);
#define RESOLVE(name, ...) (name) = resolve(driver, #name);

DRIVER_CALLS(DECLARE)

static void *resolve(void *driver, const char *name)
{
	void *call = dlsym(driver, name);

	if (!call)
		errx(1, "the CUDA driver lacks %s; update it", name);
	return call;
}

static const char *describe(unsigned int result)
{
	const char *text;

	return cuGetErrorString(result, &text) ? "unknown error" : text;
}

static void check(unsigned int result)
{
	if (result)
		errx(1, "CUDA: %s", describe(result));
}

/* Returns why there is no GPU to use, or NULL. */
static const char *open_gpu(struct CUctx_st **context)
{
	void *driver = dlopen("libcuda.so.1", RTLD_NOW);
	unsigned int result;
	int device;

	if (!driver)
		return "there is no libcuda.so.1";
	DRIVER_CALLS(RESOLVE)
	result = cuInit(0);
	if (!result)
		result = cuDeviceGet(&device, 0);
	if (result)
		return describe(result);
	check(cuDevicePrimaryCtxRetain(context, device));
	check(cuCtxPushCurrent_v2(*context));
	return NULL;
}

/* A hook runs on whichever thread grows the heap, so it brings its context along. */
static int attach(void *context, const struct pinbuf_region_info *region, uint64_t *cookie)
{
	struct CUctx_st *popped;
	unsigned int result;

	check(cuCtxPushCurrent_v2(context));
	result = cuMemHostRegister_v2(region->base, region->size, CU_MEMHOSTREGISTER_PORTABLE);
	check(cuCtxPopCurrent_v2(&popped));
	if (!result)
		return 0;
	warnx("cannot register %zu bytes: %s", region->size, describe(result));
	return result == CUDA_ERROR_OUT_OF_MEMORY ? -ENOMEM : -EIO;
}

static void detach(void *context, const struct pinbuf_region_info *region, uint64_t cookie)
{
	struct CUctx_st *popped;

	check(cuCtxPushCurrent_v2(context));
	check(cuMemHostUnregister(region->base));
	check(cuCtxPopCurrent_v2(&popped));
}

static void *driver_alloc(size_t size)
{
	void *ptr;

	check(cuMemHostAlloc(&ptr, size, 0));
	return ptr;
}

static void driver_free(void *ptr)
{
	check(cuMemFreeHost(ptr));
}

static void heap_free(void *ptr)
{
	pinbuf_free(ptr);
}

static double seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static double gigabytes_a_second(unsigned long long gpu, void *host, bool upload)
{
	double start = seconds();

	for (int i = 0; i < ROUNDS; i++)
		check(upload ? cuMemcpyHtoD_v2(gpu, host, SIZE) : cuMemcpyDtoH_v2(host, gpu, SIZE));
	check(cuCtxSynchronize());
	return (double)SIZE * ROUNDS / 1e9 / (seconds() - start);
}

static void measure(const char *name, void *(*get)(size_t), void (*put)(void *),
		    unsigned long long gpu)
{
	static size_t first_word;
	double milliseconds[2], up, down;
	size_t *words = NULL;

	for (int i = 0; i < 2; i++) {
		double start;

		if (words)
			put(words);
		start = seconds();
		words = get(SIZE);
		milliseconds[i] = (seconds() - start) * 1e3;
		if (!words)
			errx(1, "%s gave no memory. %s", name, pinbuf_last_error());
	}

	first_word++;
	for (size_t i = 0; i < SIZE / sizeof(*words); i++)
		words[i] = first_word + i;
	up = gigabytes_a_second(gpu, words, true);
	memset(words, 0, SIZE);
	down = gigabytes_a_second(gpu, words, false);
	for (size_t i = 0; i < SIZE / sizeof(*words); i++)
		if (words[i] != first_word + i)
			errx(1, "word %zu came back wrong from the GPU", i);
	put(words);
	printf("%-15s %10.3f %10.3f %10.1f %10.1f\n", name, milliseconds[0], milliseconds[1], up,
	       down);
}

int main(void)
{
	struct CUctx_st *context = NULL;
	const char *obstacle = open_gpu(&context);
	struct pinbuf_hook_ops ops = {
		.struct_size = sizeof(ops),
		.attach = attach,
		.detach = detach,
		.context = context,
		.flags = PINBUF_HOOK_PINS,
	};
	struct pinbuf_hook *hook;
	unsigned long long gpu;

	if (obstacle) {
		printf("skipped: %s\n", obstacle);
		return 0;
	}
	hook = pinbuf_hook_add(pinbuf_default_heap(PINBUF_MEMORY_PRIVATE), &ops);
	if (!hook)
		errx(1, "%s", pinbuf_last_error());
	check(cuMemAlloc_v2(&gpu, SIZE));

	printf("%3zu MiB from    %10s %10s %10s %10s\n", SIZE >> 20, "first ms", "again ms",
	       "up GB/s", "down GB/s");
	measure("malloc", malloc, free, gpu);
	measure("cuMemHostAlloc", driver_alloc, driver_free, gpu);
	measure("pinbuf_malloc", pinbuf_malloc, heap_free, gpu);

	check(cuMemFree_v2(gpu));
	pinbuf_hook_remove(hook);
	return 0;
}
