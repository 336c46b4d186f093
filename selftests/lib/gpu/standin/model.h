/* SPDX-License-Identifier: GPL-2.0 */
/* What the stand-in's files share. CUDA's own headers declare its calls, and so check their types. */
#ifndef SELFTESTS_GPU_MODEL_H
#define SELFTESTS_GPU_MODEL_H

#include <cuda.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "standin.h"

#pragma GCC visibility push(hidden)

/* driver.c: the lock, threads' contexts, and registrations. */
enum needs {
	NOTHING,
	START,
	CONTEXT
};

/* A call's body: @result is evaluated under the lock, if the call gets that far. */
#define CALL(needs, result) leave(enter(__func__, needs) ?: (result))
/* For one whose @effect cannot fail. */
#define DO(needs, effect) CALL(needs, ((effect), CUDA_SUCCESS))

CUresult enter(const char *name, enum needs needs);
CUresult leave(CUresult result);
void rule(bool holds, const char *text);
void let_others_run(void);
int current_device(void);
bool is_relaxed(void);
int flags_of(const void *base, size_t size);

/* work.c: streams, events and graphs. A NULL stream is the current GPU's default one. */
struct step {
	void *to;
	const void *from;
	size_t size;
	CUhostFn callback;
	CUstream awaited; /* until its steps up to this number have ended */
	long awaited_number, number;
	struct step *next;
};

struct CUgraph_st {
	struct step *first, *last;
	long id;
	bool ruined;
};

struct CUstream_st {
	struct CUgraph_st queue;
	CUgraph capture;
	int device;
	CUstream next;
};

struct CUevent_st {
	CUstream stream; /* NULL for all of the device's */
	long number;
	int device;
	bool sleeps, asked;
};

CUstream new_stream(int device);
CUstream stream_of(CUstream stream);
void add_step(CUstream stream, struct step step);
CUresult copy(void *to, const void *from, size_t size, const void *host, CUstream stream);
bool has_pending_copy(const char *base, size_t size);
CUresult record(CUevent event, CUstream stream);
CUresult ruin_captures(void);

#pragma GCC visibility pop

#endif
