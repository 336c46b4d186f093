// SPDX-License-Identifier: GPL-2.0
/* The stand-in's contexts and registrations. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "model.h"

#define MAX_RANGES 4096
#define MAX_CONTEXTS 8

struct range {
	char *base;
	size_t size;
	unsigned int flags;
};

struct CUctx_st {
	CUdevice device;
};

static struct CUctx_st contexts[STANDIN_GPUS] = { { 0 }, { 1 } };

/* The lock guards these, the variable "standin", and all work. */
static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static struct range ranges[MAX_RANGES];
static pid_t started_in;

static _Thread_local struct {
	CUcontext stack[MAX_CONTEXTS];
	int depth;
	CUstreamCaptureMode capture_mode;
	int hip_error;
} self;

void rule(bool holds, const char *text)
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

int flags_of(const void *base, size_t size)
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
	.flags_of = locked_flags_of,
	.thread_is_clean = thread_is_clean,
};

int current_device(void)
{
	return self.depth ? self.stack[self.depth - 1]->device : 0;
}

bool is_relaxed(void)
{
	return self.capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED;
}

CUresult enter(const char *name, enum needs needs)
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
	if (needs == CONTEXT && (!self.depth || !standin.retained[current_device()]))
		return CUDA_ERROR_INVALID_CONTEXT;
	return CUDA_SUCCESS;
}

CUresult leave(CUresult result)
{
	pthread_mutex_unlock(&lock);
	return result;
}

void let_others_run(void)
{
	pthread_mutex_unlock(&lock);
	usleep(1000);
	pthread_mutex_lock(&lock);
}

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
	return DO(CONTEXT, *device = current_device());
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
	if (standin.ranges == MAX_RANGES)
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
	rule(!has_pending_copy(base, range->size), "wait for copies before unregistering");
	*range = ranges[--standin.ranges];
	return CUDA_SUCCESS;
}

static void need_relaxed_capture(void)
{
	rule(is_relaxed(), "relax the capture mode, since another thread may be capturing a graph");
}

static CUresult register_range(void *base, size_t size, unsigned int flags)
{
	need_relaxed_capture();
	rule(flags & CU_MEMHOSTREGISTER_PORTABLE, "register for every context");
	return (CUresult)standin.refusal ?: add_range(base, size, flags);
}

static CUresult unregister_range(void *base)
{
	int (*holds_gil)(void);

	need_relaxed_capture();
	holds_gil = dlsym(RTLD_DEFAULT, "PyGILState_Check");
	standin.unregistered_under_gil += holds_gil && holds_gil();
	return remove_range(base);
}

CUresult cuMemHostRegister(void *p, size_t bytesize, unsigned int Flags)
{
	return CALL(CONTEXT, register_range(p, bytesize, Flags));
}

CUresult cuMemHostUnregister(void *p)
{
	return CALL(CONTEXT, unregister_range(p));
}

CUresult cuPointerGetAttribute(void *data, CUpointer_attribute attribute, CUdeviceptr ptr)
{
	rule(attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE, "ask only for the type of memory");
	*(unsigned int *)data = CU_MEMORYTYPE_HOST;
	return CALL(START, flags_of((void *)ptr, 1) < 0 ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS);
}

/* A GPU's memory is ordinary memory here. */
static CUresult allocate(void **ptr, size_t size)
{
	return posix_memalign(ptr, 512, size) ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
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
	return remember(CALL(NOTHING, unregister_range(base)));
}
