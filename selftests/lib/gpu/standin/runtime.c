// SPDX-License-Identifier: GPL-2.0
/* As much of CUDA's runtime as torch needs for copies, streams, events and graphs. */
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include "model.h"

static _Thread_local CUresult last_error;

/* The runtime and the driver agree on the numbers of the errors here. */
static cudaError_t remember(CUresult result)
{
	last_error = result ?: last_error;
	return (cudaError_t)result;
}

static CUresult use_device(int device)
{
	static CUcontext primaries[STANDIN_GPUS];
	CUresult result = cuInit(0) ?: cuDeviceGet(&device, device);

	if (!result && !primaries[device])
		result = cuDevicePrimaryCtxRetain(&primaries[device], device);
	return result ?: cuCtxSetCurrent(primaries[device]);
}

/* Like the real one, most calls give the thread's GPU a context, and that is GPU 0 by default. */
#define RUN(result) remember(use_device(current_device()) ?: (result))
#define RUN_LOCKED(effect) RUN(DO(CONTEXT, effect))
/* A whole call. */
#define DEFINE(name, result, ...)     \
	cudaError_t name(__VA_ARGS__) \
	{                             \
		return result;        \
	}

DEFINE(cudaGetDeviceCount, (*count = STANDIN_GPUS, remember(cuInit(0))), int *count)
DEFINE(cudaGetDevice, (*device = current_device(), remember(cuInit(0))), int *device)
DEFINE(cudaSetDevice, remember(use_device(device)), int device)
DEFINE(cudaDriverGetVersion, (*version = CUDA_VERSION, cudaSuccess), int *version)
DEFINE(cudaPeekAtLastError, (cudaError_t)last_error, void)
DEFINE(cudaDeviceSynchronize, RUN(cuCtxSynchronize()), void)
DEFINE(cudaThreadExchangeStreamCaptureMode,
       remember(cuThreadExchangeStreamCaptureMode((CUstreamCaptureMode *)mode)),
       enum cudaStreamCaptureMode *mode)

cudaError_t cudaGetLastError(void)
{
	const CUresult result = last_error;

	last_error = CUDA_SUCCESS;
	return (cudaError_t)result;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device)
{
	*properties = (struct cudaDeviceProp){
		.name = "stand-in",
		.major = 9,
		.totalGlobalMem = 64UL << 30,
		.warpSize = 32,
		.multiProcessorCount = 1,
		.maxThreadsPerMultiProcessor = 2048,
	};
	return cudaSuccess;
}

static CUresult unsupported(void)
{
	return CUDA_ERROR_NOT_SUPPORTED;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **call, unsigned int version,
					     unsigned long long flags,
					     enum cudaDriverEntryPointQueryResult *status)
{
	*call = dlsym(RTLD_DEFAULT, name) ?: (void *)unsupported;
	*status = cudaDriverEntryPointSuccess;
	return cudaSuccess;
}

DEFINE(cudaMemGetInfo, (*unused = *total = 64UL << 30, cudaSuccess), size_t *unused, size_t *total)
DEFINE(cudaMalloc, RUN(cuMemAlloc((CUdeviceptr *)ptr, size)), void **ptr, size_t size)
DEFINE(cudaFree, RUN(cuCtxSynchronize() ?: cuMemFree((CUdeviceptr)ptr)), void *ptr)
DEFINE(cudaHostAlloc, RUN(cuMemHostAlloc(ptr, size, flags)), void **ptr, size_t size,
       unsigned int flags)
DEFINE(cudaFreeHost, RUN(cuCtxSynchronize() ?: cuMemFreeHost(ptr)), void *ptr)
DEFINE(cudaPointerGetAttributes,
       RUN_LOCKED(of->type = flags_of(ptr, 1) < 0 ? cudaMemoryTypeUnregistered :
						    cudaMemoryTypeHost),
       struct cudaPointerAttributes *of, const void *ptr)

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, enum cudaMemcpyKind kind,
			    cudaStream_t stream)
{
	const void *host = kind == cudaMemcpyHostToDevice ? from : to;

	return RUN(CALL(CONTEXT, copy(to, from, size,
				      kind == cudaMemcpyDeviceToDevice ? NULL : host, stream)));
}

DEFINE(cudaDeviceGetStreamPriorityRange, (*least = 0, *most = -1, cudaSuccess), int *least,
       int *most)
DEFINE(cudaStreamCreateWithPriority, RUN_LOCKED(*stream = new_stream(current_device())),
       cudaStream_t *stream, unsigned int flags, int priority)
DEFINE(cudaStreamSynchronize, RUN(cuStreamSynchronize(stream)), cudaStream_t stream)
DEFINE(cudaStreamWaitEvent,
       RUN_LOCKED(add_step(stream_of(stream), (struct step){ .awaited = event->stream,
							     .awaited_number = event->number })),
       cudaStream_t stream, cudaEvent_t event, unsigned int flags)

DEFINE(cudaEventCreateWithFlags, RUN(cuEventCreate(event, flags)), cudaEvent_t *event,
       unsigned int flags)
DEFINE(cudaEventDestroy, remember(cuEventDestroy(event)), cudaEvent_t event)
DEFINE(cudaEventRecord, RUN(CALL(CONTEXT, record(event, stream_of(stream)))), cudaEvent_t event,
       cudaStream_t stream)
DEFINE(cudaEventRecordWithFlags, cudaEventRecord(event, stream), cudaEvent_t event,
       cudaStream_t stream, unsigned int flags)
DEFINE(cudaEventQuery, remember(cuEventQuery(event)), cudaEvent_t event)
DEFINE(cudaEventSynchronize, remember(cuEventSynchronize(event)), cudaEvent_t event)

static void begin_capture(CUstream stream)
{
	static long captures;

	stream->capture = calloc(1, sizeof(*stream->capture));
	stream->capture->id = ++captures;
}

static CUresult end_capture(CUstream stream, CUgraph *graph)
{
	*graph = stream->capture->ruined ? NULL : stream->capture;
	stream->capture = NULL;
	return *graph ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

static void describe(CUgraph graph, enum cudaStreamCaptureStatus *status, unsigned long long *id)
{
	*status = graph && graph->ruined ? cudaStreamCaptureStatusInvalidated :
		  graph			 ? cudaStreamCaptureStatusActive :
					   cudaStreamCaptureStatusNone;
	if (graph && id)
		*id = graph->id;
}

static void launch(CUgraph graph, CUstream stream)
{
	for (const struct step *step = graph->first; step; step = step->next)
		add_step(stream, *step);
}

DEFINE(cudaStreamBeginCapture, RUN_LOCKED(begin_capture(stream)), cudaStream_t stream,
       enum cudaStreamCaptureMode mode)
DEFINE(cudaStreamEndCapture, RUN(CALL(CONTEXT, end_capture(stream, graph))), cudaStream_t stream,
       cudaGraph_t *graph)
DEFINE(cudaStreamIsCapturing, RUN_LOCKED(describe(stream_of(stream)->capture, status, NULL)),
       cudaStream_t stream, enum cudaStreamCaptureStatus *status)
DEFINE(cudaStreamGetCaptureInfo, RUN_LOCKED(describe(stream_of(stream)->capture, status, id)),
       cudaStream_t stream, enum cudaStreamCaptureStatus *status, unsigned long long *id,
       cudaGraph_t *graph, const cudaGraphNode_t **nodes, const cudaGraphEdgeData **edges,
       size_t *count)
DEFINE(cudaGraphGetNodes, (*count = 1, cudaSuccess), cudaGraph_t graph, cudaGraphNode_t *nodes,
       size_t *count)
DEFINE(cudaGraphInstantiateWithFlags, (*ready = (cudaGraphExec_t)graph, cudaSuccess),
       cudaGraphExec_t *ready, cudaGraph_t graph, unsigned long long flags)
DEFINE(cudaGraphLaunch, RUN_LOCKED(launch((CUgraph)ready, stream_of(stream))),
       cudaGraphExec_t ready, cudaStream_t stream)
DEFINE(cudaGraphDestroy, cudaSuccess, cudaGraph_t graph)
DEFINE(cudaGraphExecDestroy, cudaSuccess, cudaGraphExec_t ready)

/* What nvcc makes of a kernel's launch. After an error here, it skips the rest. */
DEFINE(__cudaPushCallConfiguration, cudaErrorNotSupported, void)
