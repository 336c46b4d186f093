// SPDX-License-Identifier: MIT
/*
 * ggml computes on tensors where pinbuf put them. This writes a small model in three splits, runs
 * it from ggml's own memory and then from ours, and compares.
 */
#include <err.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ggml-cpu.h>
#include <gguf.h>

#include "model.h"

#define WIDTH 256
#define HIDDEN 1024
#define BATCH 8
#define OUTPUTS ((size_t)WIDTH * BATCH)
#define CONTEXT_BYTES (16 << 20)
#define THREADS 2

/* A feed-forward layer, with a tensor each of quantised, single and half precision. */
enum {
	UP,
	BIAS,
	DOWN,
	TENSORS
};

static struct ggml_context *new_context(void)
{
	return ggml_init((struct ggml_init_params){ .mem_size = CONTEXT_BYTES });
}

static struct ggml_tensor *random_matrix(struct ggml_context *context, enum ggml_type type,
					 int columns, int rows)
{
	struct ggml_tensor *matrix = ggml_new_tensor_2d(context, type, columns, rows);
	float *values = calloc(ggml_nelements(matrix), sizeof(*values));

	if (!values)
		err(1, "no room for a matrix");
	for (int64_t i = 0; i < ggml_nelements(matrix); i++)
		values[i] = (float)(drand48() - 0.5);
	ggml_quantize_chunk(type, values, matrix->data, 0, rows, columns, NULL);
	free(values);
	return matrix;
}

/* Each tensor goes to a split of its own. @path receives the name of the last. */
static void write_model(struct ggml_tensor *const layer[TENSORS], const char *stem,
			char path[PATH_MAX])
{
	for (int i = 0; i < TENSORS; i++) {
		struct gguf_context *file = gguf_init_empty();

		gguf_set_val_u16(file, "split.no", (uint16_t)i);
		gguf_set_val_u16(file, "split.count", TENSORS);
		gguf_add_tensor(file, ggml_format_name(layer[i], "tensor%d", i));
		snprintf(path, PATH_MAX, "%s-%05d-of-%05d.gguf", stem, i + 1, TENSORS);
		if (!gguf_write_to_file(file, path, false))
			errx(1, "cannot write the model; name a place in a writable directory");
		gguf_free(file);
	}
}

static void compute(struct ggml_tensor *const layer[TENSORS], float result[OUTPUTS])
{
	struct ggml_context *context = new_context();
	struct ggml_cgraph *graph = ggml_new_graph(context);
	struct ggml_tensor *x = ggml_new_tensor_2d(context, GGML_TYPE_F32, WIDTH, BATCH);

	for (size_t i = 0; i < OUTPUTS; i++)
		ggml_get_data_f32(x)[i] = sinf((float)i);
	x = ggml_mul_mat(context, layer[UP], x);
	x = ggml_relu(context, ggml_add(context, x, layer[BIAS]));
	x = ggml_mul_mat(context, layer[DOWN], x);
	ggml_build_forward_expand(graph, x);
	if (ggml_graph_compute_with_ctx(context, graph, THREADS) != GGML_STATUS_SUCCESS)
		errx(1, "ggml cannot compute the layer");
	memcpy(result, x->data, OUTPUTS * sizeof(*result));
	ggml_free(context);
}

static bool gives(const struct model *model, const float expected[OUTPUTS])
{
	struct ggml_tensor *layer[TENSORS];
	float result[OUTPUTS];

	for (int i = 0; i < TENSORS; i++)
		layer[i] = model->weights[i].tensor;
	compute(layer, result);
	for (size_t i = 0; i < OUTPUTS; i++) {
		if (result[i] != expected[i])
			return false;
	}
	return true;
}

static void compare(const char *path, enum pinbuf_file_mode mode, uint64_t flags, const char *name,
		    const float expected[OUTPUTS])
{
	struct model model = model_load(path, mode, flags);
	struct pinbuf *down = model.weights[DOWN].bytes;

	if (pinbuf_is_mapped(down) != (mode == PINBUF_FILE_MAP))
		errx(1, "%s: a weight lies in the wrong kind of memory", name);
	if (!gives(&model, expected))
		errx(1, "%s: the results differ", name);
	/* If ggml had a copy, it would not notice this. */
	memset(pinbuf_data(down), 0, pinbuf_size(down));
	if (gives(&model, expected))
		errx(1, "%s: ggml did not compute on our bytes", name);
	printf("%-6s  %zu %s tensors from %zu files, used in place: all %zu results are the same\n",
	       name, model.weight_count, pinbuf_guarantee_name(pinbuf_guarantee_of(down)),
	       model.split_count, OUTPUTS);
	model_free(&model);
}

int main(int argc, char **argv)
{
	struct ggml_context *context = new_context();
	struct ggml_tensor *layer[TENSORS] = {
		[UP] = random_matrix(context, GGML_TYPE_Q8_0, WIDTH, HIDDEN),
		[BIAS] = random_matrix(context, GGML_TYPE_F32, HIDDEN, 1),
		[DOWN] = random_matrix(context, GGML_TYPE_F16, HIDDEN, WIDTH),
	};
	float expected[OUTPUTS];
	char path[PATH_MAX];

	if (argc != 2)
		errx(2, "give the start of the names of the GGUF files to write");
	write_model(layer, argv[1], path);
	compute(layer, expected);
	ggml_free(context);

	/* Private, since this writes to a weight. */
	compare(path, PINBUF_FILE_MAP, PINBUF_FILE_PIN | PINBUF_FILE_MAP_PRIVATE, "map", expected);
	compare(path, PINBUF_FILE_READ, 0, "read", expected);
	compare(path, PINBUF_FILE_DIRECT, 0, "direct", expected);
	compare(path, PINBUF_FILE_AUTO, 0, "auto", expected);
	return 0;
}
