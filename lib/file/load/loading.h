/* SPDX-License-Identifier: MIT */
/* A load under way: its pieces are cut into batches, which threads take in turn. */
#ifndef PB_FILE_LOADING_H
#define PB_FILE_LOADING_H

#include "base/workers.h"
#include "file/read/manifest.h"
#include "file/read/reader.h"

/* Each may hold two descriptors, and the stages of its direct reads. */
#define PB_LOADING_THREADS 16

struct pb_loading {
	struct pinbuf_load_opts opts;
	struct pb_manifest manifest;
	struct pb_reader reader;
	struct pinbuf **bufs; /* the caller's; NULL if it wants none */
	struct pb_outcome *outcomes; /* one for each piece */
	struct pb_loading_work *works; /* in the background, one for each thread */
	atomic_size_t works_left;
	bool on_caller; /* it alone takes batches, so that hooks run on its thread */

	struct pb_lock lock; /* guards the rest */
	size_t next; /* the first piece that no thread has taken */
	size_t busy; /* threads that have a batch */
	size_t delivered; /* the first piece that the caller does not have */
	bool delivering;
};

/* Checks the options. The caller then fills the manifest, and has it checked. */
struct pb_loading *pb_loading_new(const struct pinbuf_load_opts *opts, struct pinbuf **bufs);

/* Keeps errno. */
void pb_loading_free(struct pb_loading *loading);

/* Reads every piece, in any order. Returns 0 or -errno. */
int pb_loading_run(struct pb_loading *loading);

/* Reads them in order on the workers, which free @loading. On failure that is left to the caller. */
int pb_loading_start(struct pb_loading *loading, struct pinbuf_fence **fences);

#endif
