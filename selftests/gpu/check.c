// SPDX-License-Identifier: GPL-2.0
/*
 * What "make check-gpu" asks of a real CUDA driver, and how long that takes beside the driver's own
 * pinned memory: cuMemHostAlloc() is what cudaHostAlloc() calls. It needs no toolkit.
 *
 * usage: check [SIZE]
 */
#include <dlfcn.h>
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <pinbuf/pinbuf.h>

#define ROUNDS 20
#define CU_MEMHOSTREGISTER_PORTABLE 1

/* Under the names that cuda.h resolves to. Each returns a CUresult. */
#define DRIVER_CALLS(X)                                               \
	X(cuDevicePrimaryCtxRetain, void **, int)                     \
	X(cuCtxSetCurrent, void *)                                    \
	X(cuCtxSynchronize, void)                                     \
	X(cuMemHostGetFlags, unsigned int *, void *)                  \
	X(cuMemHostAlloc, void **, size_t, unsigned int)              \
	X(cuMemFreeHost, void *)                                      \
	X(cuMemAlloc_v2, char **, size_t)                             \
	X(cuMemcpyHtoDAsync_v2, char *, const void *, size_t, void *) \
	X(cuMemcpyDtoHAsync_v2, void *, const char *, size_t, void *)

#define DECLARE(name, ...) static int (*(name))(__VA_ARGS__);
#define RESOLVE(name, ...) EXPECT((name) = dlsym(driver, #name));

#define EXPECT(condition)                                                                 \
	do {                                                                              \
		if (!(condition))                                                         \
			errx(1, "line %d: not %s (last error: %s)", __LINE__, #condition, \
			     pinbuf_last_error());                                        \
	} while (0)

DRIVER_CALLS(DECLARE)

static uint64_t size = 256 << 20;
static void *context;
static char *on_gpu;

static void open_driver(void)
{
	void *driver = dlopen("libcuda.so.1", RTLD_NOW);

	DRIVER_CALLS(RESOLVE)
	EXPECT(!cuDevicePrimaryCtxRetain(&context, 0) && !cuCtxSetCurrent(context));
	EXPECT(!cuMemAlloc_v2(&on_gpu, size));
}

static bool is_registered(void *ptr)
{
	unsigned int flags;

	return !cuMemHostGetFlags(&flags, ptr) && (flags & CU_MEMHOSTREGISTER_PORTABLE);
}

static bool is_all(const char *bytes, size_t count, char value)
{
	return bytes[0] == value && !memcmp(bytes, bytes + 1, count - 1);
}

static void check_round_trip(char *host, const char *what)
{
	static char value;

	EXPECT(host && is_registered(host) && is_registered(host + size - 1));
	memset(host, ++value, size);
	EXPECT(!cuMemcpyHtoDAsync_v2(on_gpu, host, size, NULL) && !cuCtxSynchronize());
	memset(host, 0, size);
	EXPECT(!cuMemcpyDtoHAsync_v2(host, on_gpu, size, NULL) && !cuCtxSynchronize());
	EXPECT(is_all(host, size, value));
	printf("ok: %s is registered, and survives a round trip\n", what);
}

static void check_registration(void)
{
	struct pinbuf *buf = pinbuf_new(size, NULL);
	char *block = pinbuf_malloc(size), *own = malloc(size);

	check_round_trip(block, "a block");
	check_round_trip(buf ? pinbuf_data(buf) : NULL, "a shared buffer");
	EXPECT(!pinbuf_pin(own, size));
	check_round_trip(own, "memory that is pinned in place");
	EXPECT(!pinbuf_unpin(own, size) && !is_registered(own));

	free(own);
	pinbuf_unref(buf);
	pinbuf_free(block);
	pinbuf_trim();
	EXPECT(!is_registered(block));
	puts("ok: a trim unregisters");
}

/* Not from a stream's callback: signalling may release a region, which calls the driver. */
static void *signal_after_copies(void *fence)
{
	EXPECT(!cuCtxSetCurrent(context) && !cuCtxSynchronize() && !pinbuf_fence_signal(fence, 0));
	return NULL;
}

/* Each block is freed while its copy is pending, and the next is written at once. */
static void check_reuse(void)
{
	struct pinbuf_fence *fence = pinbuf_fence_new();
	const size_t part = size / ROUNDS;
	pthread_t thread;
	char *block;

	for (int i = 0; i < ROUNDS; i++) {
		EXPECT(block = pinbuf_malloc(part));
		memset(block, i + 1, part);
		/* Repeated, so that the GPU falls behind. */
		for (int again = 0; again < ROUNDS; again++)
			EXPECT(!cuMemcpyHtoDAsync_v2(on_gpu + i * part, block, part, NULL));
		EXPECT(!pinbuf_fence_keep_block(fence, block) && !pinbuf_free(block));
	}
	EXPECT(!pthread_create(&thread, NULL, signal_after_copies, fence));
	pthread_join(thread, NULL);
	pinbuf_fence_unref(fence);

	EXPECT(block = pinbuf_malloc(size));
	EXPECT(!cuMemcpyDtoHAsync_v2(block, on_gpu, size, NULL) && !cuCtxSynchronize());
	for (int i = 0; i < ROUNDS; i++)
		EXPECT(is_all(block + i * part, part, i + 1));
	pinbuf_free(block);
	puts("ok: no block is reused under a pending copy");
}

static void *driver_alloc(size_t bytes)
{
	void *ptr;

	return cuMemHostAlloc(&ptr, bytes, 0) ? NULL : ptr;
}

static void driver_free(void *ptr)
{
	EXPECT(!cuMemFreeHost(ptr));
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

static double gigabytes_a_second(void *host, bool upload)
{
	double start = seconds();

	for (int i = 0; i < ROUNDS; i++)
		EXPECT(!(upload ? cuMemcpyHtoDAsync_v2(on_gpu, host, size, NULL) :
				  cuMemcpyDtoHAsync_v2(host, on_gpu, size, NULL)));
	EXPECT(!cuCtxSynchronize());
	return (double)size * ROUNDS / 1e9 / (seconds() - start);
}

static void measure(const char *name, void *(*get)(size_t), void (*put)(void *))
{
	void *host = NULL;

	printf("%-15s", name);
	for (int i = 0; i < 2; i++) {
		double start;

		if (host)
			put(host);
		start = seconds();
		EXPECT(host = get(size));
		printf(" %10.3f", (seconds() - start) * 1e3);
	}
	memset(host, 1, size);
	printf(" %10.1f", gigabytes_a_second(host, true));
	printf(" %10.1f\n", gigabytes_a_second(host, false));
	put(host);
}

int main(int argc, char **argv)
{
	EXPECT(argc < 2 || (!pinbuf_parse_size(argv[1], "SIZE", &size) && size >= 1 << 20));
	/* The registration is what matters, whatever "ulimit -l" allows. */
	pinbuf_set_require(PINBUF_PAGEABLE);
	if (!pinbuf_hook_add_gpu(pinbuf_default_heap(PINBUF_MEMORY_PRIVATE), PINBUF_GPU_CUDA) ||
	    !pinbuf_hook_add_gpu(pinbuf_default_heap(PINBUF_MEMORY_SHARED), PINBUF_GPU_CUDA))
		errx(1, "%s", pinbuf_last_error());
	open_driver();
	check_registration();
	check_reuse();

	pinbuf_trim();
	printf("\n%4zu MiB from   %10s %10s %10s %10s\n", (size_t)size >> 20, "first ms",
	       "again ms", "up GB/s", "down GB/s");
	measure("malloc", malloc, free);
	measure("cuMemHostAlloc", driver_alloc, driver_free);
	measure("pinbuf_malloc", pinbuf_malloc, heap_free);
	return 0;
}
