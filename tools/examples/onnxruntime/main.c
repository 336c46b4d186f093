// SPDX-License-Identifier: MIT
/*
 * Gives ONNX Runtime an allocator, so that the tensors it makes on the CPU are pinned. It then runs
 * a model, and checks the result and where it lies.
 */
#include <err.h>
#include <stdio.h>

#include <onnxruntime_c_api.h>
#include <pinbuf/pinbuf.h>

#define COUNT 100000

/* y = x * x, for floats in any shape: an ONNX file, small enough to write out. */
static const char model[] = "\x08\x08" /* format 8 */
			    "\x42\x02\x10\x0d" /* operator set 13 */
			    "\x3a\x29\x12\x01g" /* a graph "g" of 41 bytes, with */
			    "\x0a\x0e\x0a\x01x\x0a\x01x\x12\x01y\x22\x03Mul" /* one node, */
			    "\x5a\x09\x0a\x01x\x12\x04\x0a\x02\x08\x01" /* its input */
			    "\x62\x09\x0a\x01y\x12\x04\x0a\x02\x08\x01"; /* and its output */

static const OrtApi *ort;
static OrtMemoryInfo *on_cpu;

/* pinbuf_malloc() aligns to 64 bytes, which is what the runtime's kernels expect. */
static void *pinned_alloc(OrtAllocator *self, size_t size)
{
	return pinbuf_malloc(size);
}

static void pinned_free(OrtAllocator *self, void *ptr)
{
	pinbuf_free(ptr);
}

static const OrtMemoryInfo *pinned_info(const OrtAllocator *self)
{
	return on_cpu;
}

static OrtAllocator pinned = {
	.version = ORT_API_VERSION,
	.Alloc = pinned_alloc,
	.Free = pinned_free,
	.Info = pinned_info,
	.Reserve = pinned_alloc,
};

static void check(OrtStatus *status)
{
	if (status)
		errx(1, "ONNX Runtime: %s", ort->GetErrorMessage(status));
}

static OrtSession *open_session(OrtEnv *env)
{
	OrtSessionOptions *options;
	OrtSession *session;

	/* The runtime takes a custom allocator only as a plain one. The heap does its own caching. */
	check(ort->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &on_cpu));
	check(ort->RegisterAllocator(env, &pinned));
	check(ort->CreateSessionOptions(&options));
	check(ort->AddSessionConfigEntry(options, "session.use_env_allocators", "1"));
	check(ort->CreateSessionFromArray(env, model, sizeof(model) - 1, options, &session));
	ort->ReleaseSessionOptions(options);
	return session;
}

static float *floats_of(OrtValue *tensor)
{
	void *data;

	check(ort->GetTensorMutableData(tensor, &data));
	return data;
}

static void run(OrtSession *session)
{
	struct pinbuf_info info = { .struct_size = sizeof(info) };
	OrtValue *x, *y = NULL;

	check(ort->CreateTensorAsOrtValue(&pinned, &(int64_t){ COUNT }, 1,
					  ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &x));
	for (int i = 0; i < COUNT; i++)
		floats_of(x)[i] = (float)(i % 1000);
	check(ort->Run(session, NULL, &(const char *){ "x" }, &(const OrtValue *){ x }, 1,
		       &(const char *){ "y" }, 1, &y));

	for (int i = 0; i < COUNT; i++)
		if (floats_of(y)[i] != (float)(i % 1000 * (i % 1000)))
			errx(1, "item %d of the output is wrong", i);
	if (pinbuf_lookup(floats_of(y), &info))
		errx(1, "the runtime took the output from another allocator");
	printf("ONNX Runtime %s put its output in %zu bytes of %s memory\n",
	       OrtGetApiBase()->GetVersionString(), info.size,
	       pinbuf_guarantee_name(info.guarantee));
	ort->ReleaseValue(y);
	ort->ReleaseValue(x);
}

int main(void)
{
	struct pinbuf_stats stats = { .struct_size = sizeof(stats) };
	OrtSession *session;
	OrtEnv *env;

	ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
	if (!ort)
		errx(1, "the ONNX Runtime that is loaded is older than its header");
	check(ort->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "pinbuf", &env));
	session = open_session(env);
	run(session);
	ort->ReleaseSession(session);
	ort->ReleaseEnv(env);
	ort->ReleaseMemoryInfo(on_cpu);

	if (pinbuf_get_stats(NULL, &stats) || stats.live_blocks)
		errx(1, "not every block came back");
	return 0;
}
