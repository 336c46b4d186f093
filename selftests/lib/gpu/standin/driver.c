// SPDX-License-Identifier: GPL-2.0
/* The stand-in driver. The real cuda.h declares its calls, so the compiler checks their types. */
#include <cuda.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "standin.h"

#define MAX_RANGES 4096
#define MAX_STEPS 4096
#define MAX_CONTEXTS 8

struct range {
	char *base;
	size_t size;
	unsigned int flags;
};

/* Of the one stream: a copy, or a callback. */
struct step {
	void *to;
	const void *from;
	size_t size;
	CUhostFn callback;
};

struct CUctx_st {
	CUdevice device;
};

static struct CUctx_st contexts[STANDIN_GPUS] = { { 0 }, { 1 } };

/* The lock guards these, and the variable "standin". */
static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static struct range ranges[MAX_RANGES];
static struct step steps[MAX_STEPS];
static size_t step_count;
static pid_t started_in;

static _Thread_local struct {
	CUcontext stack[MAX_CONTEXTS];
	int depth;
	CUstreamCaptureMode capture_mode;
	int hip_error;
} self;

static void rule(bool holds, const char *text)
{
	if (holds)
		return;
	fprintf(stderr, "# the stand-in driver's rule is broken: %s\n", text);
	abort();
}

static struct range *range_touching(const char *base, size_t size)
{
	for (struct range *range = ranges; range < ranges + standin.ranges; range++)
		if (base < range->base + range->size && range->base < base + size)
			return range;
	return NULL;
}

static int flags_of(const void *base, size_t size)
{
	const struct range *range = range_touching(base, 1);

	return range && (const char *)base + size <= range->base + range->size ? range->flags : -1;
}

static int locked_flags_of(const void *base, size_t size)
{
	int flags;

	rule(!pthread_mutex_lock(&lock), "no test asks from inside the driver");
	flags = flags_of(base, size);
	pthread_mutex_unlock(&lock);
	return flags;
}

static bool thread_is_clean(void)
{
	return !self.depth && self.capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL && !self.hip_error;
}

struct standin standin = {
	.largest = ((size_t)512 << 30) - 1,
	.flags_of = locked_flags_of,
	.thread_is_clean = thread_is_clean,
};

enum needs {
	NOTHING,
	START,
	CONTEXT
};

static CUresult enter(const char *name, enum needs needs)
{
	const char *allocates = getenv("STANDIN_ALLOCATES");

	rule(!pthread_mutex_lock(&lock), "no call from inside the driver, or from a callback");
	if (allocates) {
		void *volatile block = malloc(strtoul(allocates, NULL, 10));

		free(block);
	}
	if (standin.fail_in && !--standin.fail_in) {
		standin.failed = name;
		return CUDA_ERROR_UNKNOWN;
	}
	if (standin.shut_down)
		return CUDA_ERROR_DEINITIALIZED;
	if (started_in ? started_in != getpid() : needs != NOTHING)
		return CUDA_ERROR_NOT_INITIALIZED;
	if (needs == CONTEXT &&
	    (!self.depth || !standin.retained[self.stack[self.depth - 1]->device]))
		return CUDA_ERROR_INVALID_CONTEXT;
	return CUDA_SUCCESS;
}

static CUresult leave(CUresult result)
{
	pthread_mutex_unlock(&lock);
	return result;
}

/* A call's body: @result is evaluated under the lock, if the call gets that far. */
#define CALL(needs, result) leave(enter(__func__, needs) ?: (result))
/* For one whose @effect cannot fail. */
#define DO(needs, effect) CALL(needs, ((effect), CUDA_SUCCESS))
#define IF_VALID(device, effect)                                            \
	((unsigned int)(device) < STANDIN_GPUS ? ((effect), CUDA_SUCCESS) : \
						 CUDA_ERROR_INVALID_DEVICE)

static CUresult start(const char *variable)
{
	if (getenv(variable) && !*getenv(variable))
		return CUDA_ERROR_NO_DEVICE;
	started_in = getpid();
	return CUDA_SUCCESS;
}

CUresult cuInit(unsigned int Flags)
{
	return CALL(NOTHING, Flags ? CUDA_ERROR_INVALID_VALUE : start("CUDA_VISIBLE_DEVICES"));
}

CUresult cuGetErrorString(CUresult error, const char **pStr)
{
	*pStr = error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "the stand-in's error";
	return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
	return CALL(START, IF_VALID(ordinal, *device = ordinal));
}

static int attribute(CUdevice_attribute which)
{
	switch (which) {
	case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
		return !standin.cannot_register;
	case CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES:
		return standin.uses_host_page_tables;
	default:
		rule(which == CU_DEVICE_ATTRIBUTE_READ_ONLY_HOST_REGISTER_SUPPORTED,
		     "only attributes about registering");
		return !standin.lacks_read_only;
	}
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
	return CALL(START, IF_VALID(dev, *pi = attribute(attrib)));
}

CUresult cuDevicePrimaryCtxGetState(CUdevice dev, unsigned int *flags, int *active)
{
	return CALL(START, IF_VALID(dev, (*flags = 0, *active = standin.retained[dev] > 0)));
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
	return CALL(START, IF_VALID(dev, (standin.retained[dev]++, *pctx = &contexts[dev])));
}

static void release(CUdevice device)
{
	rule(standin.retained[device]-- > 0, "release only a context that is retained");
	rule(standin.retained[0] || standin.retained[1] || !standin.ranges,
	     "keep a context while memory is registered");
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev)
{
	return CALL(START, IF_VALID(dev, release(dev)));
}

static void push(CUcontext context)
{
	rule(self.depth < MAX_CONTEXTS, "pop each context that is pushed");
	self.stack[self.depth++] = context;
}

CUresult cuCtxPushCurrent(CUcontext ctx)
{
	return DO(START, push(ctx));
}

CUresult cuCtxSetCurrent(CUcontext ctx)
{
	return DO(START, (self.depth -= self.depth > 0, push(ctx)));
}

CUresult cuCtxPopCurrent(CUcontext *pctx)
{
	return DO(CONTEXT, *pctx = self.stack[--self.depth]);
}

CUresult cuCtxGetDevice(CUdevice *device)
{
	return DO(CONTEXT, *device = self.stack[self.depth - 1]->device);
}

static void exchange_mode(CUstreamCaptureMode *mode)
{
	CUstreamCaptureMode old = self.capture_mode;

	self.capture_mode = *mode;
	*mode = old;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
	return DO(START, exchange_mode(mode));
}

static bool is_mapped(const char *byte)
{
	return !syscall(SYS_msync, byte - (uintptr_t)byte % getpagesize(), 1L, (long)MS_ASYNC);
}

/* The kernel stores the last byte over itself, or fails. Like a driver, it is hidden from ASan. */
static bool is_writable(char *base, size_t size)
{
	bool writable;
	int ends[2];

	rule(!pipe(ends), "leave two descriptors free");
	writable = syscall(SYS_write, ends[1], base + size - 1, 1) == 1 &&
		   syscall(SYS_read, ends[0], base + size - 1, 1) == 1;
	close(ends[0]);
	close(ends[1]);
	return writable;
}

static CUresult add_range(char *base, size_t size, unsigned int flags)
{
	bool read_only = flags & CU_MEMHOSTREGISTER_READ_ONLY;

	rule(!standin.cannot_register && !(read_only && standin.lacks_read_only),
	     "check the attributes first");
	if (range_touching(base, size))
		return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
	if (size > standin.largest || standin.ranges == MAX_RANGES)
		return CUDA_ERROR_OUT_OF_MEMORY;
	if (!size || (!read_only && !is_writable(base, size)))
		return CUDA_ERROR_INVALID_VALUE;
	ranges[standin.ranges++] = (struct range){ base, size, flags };
	standin.registrations++;
	return CUDA_SUCCESS;
}

static CUresult remove_range(char *base)
{
	struct range *range = range_touching(base, 1);

	if (!range || range->base != base)
		return CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
	rule(is_mapped(base), "unregister before unmapping");
	for (struct step *step = steps; step < steps + step_count; step++)
		rule(range_touching(step->from, step->size) != range,
		     "wait for copies before unregistering");
	*range = ranges[--standin.ranges];
	return CUDA_SUCCESS;
}

static void need_relaxed_capture(void)
{
	rule(self.capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED,
	     "relax the capture mode, since another thread may be capturing a graph");
}

static CUresult register_range(void *base, size_t size, unsigned int flags)
{
	need_relaxed_capture();
	rule(flags & CU_MEMHOSTREGISTER_PORTABLE, "register for every context");
	return add_range(base, size, flags);
}

CUresult cuMemHostRegister(void *p, size_t bytesize, unsigned int Flags)
{
	return CALL(CONTEXT, register_range(p, bytesize, Flags));
}

CUresult cuMemHostUnregister(void *p)
{
	return CALL(CONTEXT, (need_relaxed_capture(), remove_range(p)));
}

static CUresult get_flags(unsigned int *flags, void *ptr)
{
	*flags = flags_of(ptr, 1);
	return flags_of(ptr, 1) < 0 ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuMemHostGetFlags(unsigned int *pFlags, void *p)
{
	return CALL(CONTEXT, get_flags(pFlags, p));
}

/* A GPU's memory is ordinary memory here. */
static CUresult allocate(void **ptr, size_t size)
{
	*ptr = calloc(1, size);
	return *ptr ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)
{
	void *ptr = NULL;
	CUresult result = CALL(CONTEXT, allocate(&ptr, bytesize));

	*dptr = (uintptr_t)ptr;
	return result;
}

CUresult cuMemFree(CUdeviceptr dptr)
{
	return DO(CONTEXT, free((void *)dptr));
}

CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned int Flags)
{
	return CALL(CONTEXT, allocate(pp, bytesize) ?: add_range(*pp, bytesize, Flags));
}

CUresult cuMemFreeHost(void *p)
{
	return CALL(CONTEXT, remove_range(p) ?: (free(p), CUDA_SUCCESS));
}

static void run_steps(void)
{
	for (struct step *step = steps; step < steps + step_count; step++) {
		if (step->callback)
			step->callback(step->to);
		else
			memcpy(step->to, step->from, step->size);
	}
	step_count = 0;
}

static void add_step(struct step step)
{
	if (step_count == MAX_STEPS)
		run_steps();
	steps[step_count++] = step;
}

/* A copy is asynchronous only for registered memory, and may not run past its registration. */
static CUresult copy(void *to, const void *from, size_t size, const void *host, bool async)
{
	bool registered = range_touching(host, 1);

	if (registered && flags_of(host, size) < 0)
		return CUDA_ERROR_INVALID_VALUE;
	add_step((struct step){ to, from, size, NULL });
	if (!async || !registered)
		run_steps();
	return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
			   CUstream hStream)
{
	return CALL(CONTEXT, copy((void *)dstDevice, srcHost, ByteCount, srcHost, true));
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream)
{
	return CALL(CONTEXT, copy(dstHost, (void *)srcDevice, ByteCount, dstHost, true));
}

CUresult cuMemcpyDtoH(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount)
{
	return CALL(CONTEXT, copy(dstHost, (void *)srcDevice, ByteCount, dstHost, false));
}

CUresult cuLaunchHostFunc(CUstream hStream, CUhostFn fn, void *userData)
{
	return DO(CONTEXT, add_step((struct step){ .to = userData, .callback = fn }));
}

CUresult cuCtxSynchronize(void)
{
	return DO(CONTEXT, run_steps());
}

/* HIP has the same numbers. It needs no start and no context, and remembers its last error. */
static int remember(CUresult result)
{
	if (result)
		self.hip_error = result;
	return result;
}

int hipGetDeviceCount(int *count)
{
	*count = STANDIN_GPUS;
	return remember(CALL(NOTHING, start("HIP_VISIBLE_DEVICES")));
}

const char *hipGetErrorString(int error)
{
	return "the stand-in's error";
}

int hipGetLastError(void)
{
	int error = self.hip_error;

	self.hip_error = 0;
	return error;
}

int hipThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
	return remember(DO(NOTHING, exchange_mode(mode)));
}

int hipHostRegister(void *base, size_t size, unsigned int flags)
{
	CUresult result = CALL(NOTHING, register_range(base, size, flags));

	return remember(result == CUDA_ERROR_OUT_OF_MEMORY ? CUDA_ERROR_INVALID_VALUE : result);
}

int hipHostUnregister(void *base)
{
	return remember(CALL(NOTHING, (need_relaxed_capture(), remove_range(base))));
}
