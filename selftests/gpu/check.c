// SPDX-License-Identifier: GPL-2.0
/*
 * What "make check-gpu" asks of a real CUDA driver, and how long that takes beside the driver's own
 * pinned memory: cuMemHostAlloc() is what cudaHostAlloc() calls. It needs no toolkit.
 *
 * usage: check STEP SIZE
 */
#include <dlfcn.h>
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include <pinbuf/pinbuf.h>

#define ROUNDS 20
#define CU_POINTER_ATTRIBUTE_MEMORY_TYPE 2
#define CU_MEMORYTYPE_HOST 1

/* Under the names that cuda.h resolves to. Each returns a CUresult. */
#define DRIVER_CALLS(X)                                               \
	X(cuInit, unsigned int)                                       \
	X(cuGetErrorString, int, const char **)                       \
	X(cuDeviceGetAttribute, int *, int, int)                      \
	X(cuDevicePrimaryCtxRetain, void **, int)                     \
	X(cuCtxSetCurrent, void *)                                    \
	X(cuCtxSynchronize, void)                                     \
	X(cuPointerGetAttribute, void *, int, void *)                 \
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

#define CU(call) expect_success(call, #call)

DRIVER_CALLS(DECLARE)

static uint64_t size;
static void *context;
static char *on_gpu;

static void expect_success(int result, const char *call)
{
	const char *text;

	if (result)
		errx(1, "%s gives CUDA's error %d (%s)", call, result,
		     cuGetErrorString(result, &text) ? "unknown" : text);
}

static void open_driver(void)
{
	void *driver = dlopen("libcuda.so.1", RTLD_NOW);

	if (!driver)
		errx(1, "%s", dlerror());
	DRIVER_CALLS(RESOLVE)
	CU(cuInit(0));
	CU(cuDevicePrimaryCtxRetain(&context, 0));
	CU(cuCtxSetCurrent(context));
}

static void register_heaps(void)
{
	/* The registration is what matters, whatever "ulimit -l" allows. */
	pinbuf_set_require(PINBUF_PAGEABLE);
	EXPECT(pinbuf_hook_add_gpu(pinbuf_default_heap(PINBUF_MEMORY_PRIVATE), PINBUF_GPU_CUDA));
	EXPECT(pinbuf_hook_add_gpu(pinbuf_default_heap(PINBUF_MEMORY_SHARED), PINBUF_GPU_CUDA));
}

static void show_attribute(int attribute, const char *meaning)
{
	int value;

	CU(cuDeviceGetAttribute(&value, attribute, 0));
	printf("%s: %d\n", meaning, value);
}

static void show_driver(void)
{
	show_attribute(99, "it can register memory");
	show_attribute(100, "it uses the CPU's page tables");
	show_attribute(113, "it can register read-only memory");
}

/* cuMemHostGetFlags() would not do: it knows only the memory that the driver has allocated. */
static bool is_registered(void *ptr)
{
	unsigned int type;

	return !cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, ptr) &&
	       type == CU_MEMORYTYPE_HOST;
}

static void copy_and_wait(void *host, size_t bytes, bool upload, int times)
{
	while (times--)
		CU(upload ? cuMemcpyHtoDAsync_v2(on_gpu, host, bytes, NULL) :
			    cuMemcpyDtoHAsync_v2(host, on_gpu, bytes, NULL));
	CU(cuCtxSynchronize());
}

static bool is_all(const char *bytes, size_t count, char value)
{
	return bytes[0] == value && !memcmp(bytes, bytes + 1, count - 1);
}

/* Across a fork, since the driver must stay with the parent's pages, and leave the child its own. */
static void check_round_trip(char *host)
{
	pid_t child;
	int status;

	EXPECT(host && is_registered(host) && is_registered(host + size - 1));
	memset(host, 1, size);
	child = fork();
	if (!child)
		_exit(!is_all(host, size, 1));
	EXPECT(waitpid(child, &status, 0) == child && !status);
	memset(host, 2, size);
	copy_and_wait(host, size, true, 1);
	memset(host, 0, size);
	copy_and_wait(host, size, false, 1);
	EXPECT(is_all(host, size, 2));
}

static void check_block(void)
{
	char *block = pinbuf_malloc(size);

	check_round_trip(block);
	pinbuf_free(block);
	pinbuf_trim();
	EXPECT(!is_registered(block));
}

static void check_buffer(void)
{
	struct pinbuf *buf = pinbuf_new(size, NULL);

	check_round_trip(buf ? pinbuf_data(buf) : NULL);
	pinbuf_unref(buf);
}

static void check_pin(void)
{
	char *own = malloc(size);

	EXPECT(!pinbuf_pin(own, size));
	check_round_trip(own);
	EXPECT(!pinbuf_unpin(own, size) && !is_registered(own));
	free(own);
}

/* Not from a stream's callback: signalling may release a region, which calls the driver. */
static void *signal_after_copies(void *fence)
{
	CU(cuCtxSetCurrent(context));
	CU(cuCtxSynchronize());
	EXPECT(!pinbuf_fence_signal(fence, 0));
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
			CU(cuMemcpyHtoDAsync_v2(on_gpu + i * part, block, part, NULL));
		EXPECT(!pinbuf_fence_keep_block(fence, block) && !pinbuf_free(block));
	}
	EXPECT(!pthread_create(&thread, NULL, signal_after_copies, fence));
	pthread_join(thread, NULL);
	pinbuf_fence_unref(fence);

	EXPECT(block = pinbuf_malloc(size));
	copy_and_wait(block, size, false, 1);
	for (int i = 0; i < ROUNDS; i++)
		EXPECT(is_all(block + i * part, part, i + 1));
	pinbuf_free(block);
}

static double seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void *driver_alloc(size_t bytes)
{
	void *ptr;

	CU(cuMemHostAlloc(&ptr, bytes, 0));
	return ptr;
}

static void time_transfers(void)
{
	void *hosts[] = { malloc(size), driver_alloc(size), pinbuf_malloc(size) };
	const char *const names[] = { "malloc", "cudaHostAlloc", "pinbuf" };

	for (int i = 0; i < 3; i++) {
		EXPECT(hosts[i]);
		memset(hosts[i], 1, size);
		for (int upload = 1; upload >= 0; upload--) {
			double start = seconds();

			copy_and_wait(hosts[i], size, upload, ROUNDS);
			printf("%s, %s: %.1f GB/s\n", names[i], upload ? "up" : "down",
			       (double)size * ROUNDS / 1e9 / (seconds() - start));
		}
	}
	free(hosts[0]);
}

static double time_first_copy(void *(*get)(size_t), void **pool)
{
	double start = seconds();

	EXPECT(*pool = get(size));
	copy_and_wait(*pool, 1 << 20, true, 1);
	return seconds() - start;
}

/* Twice each, in turn, since whoever comes first may find the machine's pages untouched. */
static void time_pool(void)
{
	for (int round = 0; round < 2; round++) {
		double ours, theirs;
		void *pool;

		ours = time_first_copy(pinbuf_malloc, &pool);
		pinbuf_free(pool);
		pinbuf_trim();
		theirs = time_first_copy(driver_alloc, &pool);
		CU(cuMemFreeHost(pool));
		printf("%zu MiB to the first copy: %.3f s, cudaHostAlloc %.3f s, %.2f times as fast\n",
		       (size_t)size >> 20, ours, theirs, theirs / ours);
	}
}

static const struct step {
	const char *name;
	void (*run)(void);
} steps[] = {
	{ "driver", show_driver },  { "block", check_block },
	{ "buffer", check_buffer }, { "pin", check_pin },
	{ "reuse", check_reuse },   { "transfers", time_transfers },
	{ "pool", time_pool },	    { NULL },
};

int main(int argc, char **argv)
{
	const struct step *step = steps;

	EXPECT(argc == 3 && !pinbuf_parse_size(argv[2], "SIZE", &size) && size >= 1 << 20);
	while (step->name && strcmp(step->name, argv[1]))
		step++;
	EXPECT(step->name);
	setlinebuf(stdout);
	open_driver();
	CU(cuMemAlloc_v2(&on_gpu, step->run == time_pool ? 1 << 20 : size));
	if (step->run != show_driver)
		register_heaps();
	step->run();
	return 0;
}
