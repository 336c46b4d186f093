// SPDX-License-Identifier: GPL-2.0
/* The stand-in's streams and events. A step ends only when somebody has to see it ended. */
#include "model.h"

static CUstream streams, defaults[STANDIN_GPUS];
static long steps_added;

CUstream new_stream(int device)
{
	CUstream stream = malloc(sizeof(*stream));

	*stream = (struct CUstream_st){ .device = device, .next = streams };
	return streams = stream;
}

CUstream stream_of(CUstream stream)
{
	const int device = current_device();

	if (stream > CU_STREAM_PER_THREAD)
		return stream;
	return defaults[device] = defaults[device] ?: new_stream(device);
}

void add_step(CUstream stream, struct step step)
{
	CUgraph list = stream->capture ?: &stream->queue;
	struct step *added = malloc(sizeof(*added));

	*added = step;
	added->number = ++steps_added;
	added->next = NULL;
	*(list->first ? &list->last->next : &list->first) = added;
	list->last = added;
	standin.pending += step.size && !stream->capture;
	if (standin.pending > standin.most_pending)
		standin.most_pending = standin.pending;
}

static void run_until(CUstream stream, long number)
{
	struct step *step;

	while ((step = stream->queue.first) && step->number <= number) {
		stream->queue.first = step->next;
		if (step->awaited)
			run_until(step->awaited, step->awaited_number);
		else if (step->callback)
			step->callback(step->to);
		else
			memcpy(step->to, step->from, step->size);
		standin.pending -= step->size > 0;
		free(step);
	}
}

CUresult copy(void *to, const void *from, size_t size, const void *host, CUstream stream)
{
	const bool blocks = host && flags_of(host, 1) < 0;

	stream = stream_of(stream);
	/* It may not run past its registration. */
	if (host && !blocks && flags_of(host, size) < 0)
		return CUDA_ERROR_INVALID_VALUE;
	add_step(stream, (struct step){ .to = to, .from = from, .size = size });
	standin.blocking_copies += blocks;
	if (blocks)
		run_until(stream, steps_added);
	return CUDA_SUCCESS;
}

bool has_pending_copy(const char *base, size_t size)
{
	for (CUstream stream = streams; stream; stream = stream->next)
		for (struct step *step = stream->queue.first; step; step = step->next)
			if (step->size && ((uintptr_t)step->from - (uintptr_t)base < size ||
					   (uintptr_t)step->to - (uintptr_t)base < size))
				return true;
	return false;
}

CUresult ruin_captures(void)
{
	CUresult result = CUDA_SUCCESS;

	for (CUstream stream = streams; stream; stream = stream->next) {
		if (stream->capture) {
			stream->capture->ruined = true;
			result = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
		}
	}
	return result;
}

/* A NULL @stream stands for all of the current GPU's. */
CUresult record(CUevent event, CUstream stream)
{
	rule(!stream || !stream->capture, "record no event of your own in the program's graph");
	if (event->device != (stream ? stream->device : current_device()))
		return CUDA_ERROR_INVALID_HANDLE;
	event->stream = stream;
	event->number = steps_added;
	event->asked = false;
	return stream ? CUDA_SUCCESS : ruin_captures();
}

static CUresult wait_for(CUevent event)
{
	CUresult result = is_relaxed() ? CUDA_SUCCESS : ruin_captures();

	if (result)
		return result;
	standin.spinning_waits += !event->sleeps;
	for (standin.waiters++; standin.stalled;)
		let_others_run();
	standin.waiters--;
	if (standin.broken)
		return CUDA_ERROR_LAUNCH_FAILED;
	for (CUstream stream = streams; stream; stream = stream->next)
		if (event->stream ? stream == event->stream : stream->device == event->device)
			run_until(stream, event->number);
	return CUDA_SUCCESS;
}

/* As a context does by default, this spins. */
static CUresult synchronize(CUstream stream)
{
	struct CUevent_st now = { .device = stream ? stream->device : current_device() };

	return stream && stream->capture ? ruin_captures() : record(&now, stream) ?: wait_for(&now);
}

CUresult cuCtxSynchronize(void)
{
	return CALL(CONTEXT, synchronize(NULL));
}

CUresult cuStreamSynchronize(CUstream hStream)
{
	return CALL(CONTEXT, synchronize(stream_of(hStream)));
}

CUresult cuEventCreate(CUevent *phEvent, unsigned int Flags)
{
	return DO(CONTEXT,
		  *(*phEvent = malloc(sizeof(**phEvent))) = ((struct CUevent_st){
			  .device = current_device(), .sleeps = Flags & CU_EVENT_BLOCKING_SYNC }));
}

CUresult cuEventDestroy(CUevent hEvent)
{
	return DO(START, free(hEvent));
}

CUresult cuCtxRecordEvent(CUcontext hCtx, CUevent hEvent)
{
	return CALL(CONTEXT,
		    standin.lacks_context_events ? CUDA_ERROR_NOT_SUPPORTED : record(hEvent, NULL));
}

CUresult cuEventSynchronize(CUevent hEvent)
{
	return CALL(START, wait_for(hEvent));
}

static CUresult query(CUevent event)
{
	struct CUevent_st sleeping = *event;
	const bool ready = standin.broken || (event->asked && !standin.stalled && !standin.slow);

	event->asked = sleeping.sleeps = true;
	return ready					       ? wait_for(&sleeping) :
	       (is_relaxed() ? CUDA_SUCCESS : ruin_captures()) ?:
								 CUDA_ERROR_NOT_READY;
}

CUresult cuEventQuery(CUevent hEvent)
{
	return CALL(START, query(hEvent));
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
			   CUstream hStream)
{
	return CALL(CONTEXT, copy((void *)dstDevice, srcHost, ByteCount, srcHost, hStream));
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream)
{
	return CALL(CONTEXT, copy(dstHost, (void *)srcDevice, ByteCount, dstHost, hStream));
}

CUresult cuLaunchHostFunc(CUstream hStream, CUhostFn fn, void *userData)
{
	return DO(CONTEXT,
		  add_step(stream_of(hStream), (struct step){ .to = userData, .callback = fn }));
}
