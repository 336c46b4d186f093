/* SPDX-License-Identifier: MIT */
/* A GGUF model whose tensors lie in pinbuf's memory. This and model.c are the part to take. */
#ifndef TOOLS_EXAMPLES_GGML_MODEL_H
#define TOOLS_EXAMPLES_GGML_MODEL_H

#include <ggml-backend.h>

#include <pinbuf/pinbuf.h>

struct weight {
	struct ggml_tensor *tensor;
	struct pinbuf *bytes;
};

/* One file of a model. */
struct split {
	char *path;
	size_t size;
	struct gguf_context *index;
	struct ggml_context *tensors;
};

struct model {
	struct split *splits;
	size_t split_count;
	struct weight *weights; /* in the order of the files */
	size_t weight_count;
};

/* @path is the model's file, or any of its splits. This exits on failure. */
struct model model_load(const char *path, enum pinbuf_file_mode mode, uint64_t flags);
void model_free(struct model *model);

#endif
