// SPDX-License-Identifier: MIT
/*
 * ggml computes on tensors where pinbuf_load() put them. This writes a small GGUF model, runs it
 * from ggml's own memory and then from ours, and compares. See load_pinned() for the part to take.
 */
#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ggml-backend.h>
#include <ggml-cpu.h>
#include <gguf.h>

#include <pinbuf/pinbuf.h>

#define WIDTH 256
#define HIDDEN 1024
#define BATCH 8
#define OUTPUTS ((size_t)WIDTH * BATCH)
#define CONTEXT_BYTES (16 << 20)
#define THREADS 2

#define for_each_tensor(tensor, context)                                          \
	for (struct ggml_tensor *tensor = ggml_get_first_tensor(context); tensor; \
	     tensor = ggml_get_next_tensor(context, tensor))

struct model {
	struct gguf_context *index;
	struct ggml_context *tensors;
	struct pinbuf *bytes;
	ggml_backend_buffer_t view;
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

/* A feed-forward layer, with a tensor each of quantised, half and single precision. */
static void write_model(const char *path)
{
	struct ggml_context *context = new_context();
	struct gguf_context *file = gguf_init_empty();

	ggml_set_name(random_matrix(context, GGML_TYPE_Q8_0, WIDTH, HIDDEN), "up");
	ggml_set_name(random_matrix(context, GGML_TYPE_F32, HIDDEN, 1), "bias");
	ggml_set_name(random_matrix(context, GGML_TYPE_F16, HIDDEN, WIDTH), "down");
	for_each_tensor(tensor, context)
		gguf_add_tensor(file, tensor);
	if (!gguf_write_to_file(file, path, false))
		errx(1, "cannot write the model; name a file in a writable directory");
	gguf_free(file);
	ggml_free(context);
}

/* Without @with_data, ggml reads only the names and shapes of the tensors. */
static struct model open_model(const char *path, bool with_data)
{
	struct model model = {};
	struct gguf_init_params params = { .no_alloc = !with_data, .ctx = &model.tensors };

	model.index = gguf_init_from_file(path, params);
	if (!model.index)
		errx(1, "ggml cannot read the model");
	return model;
}

/* One load takes all the tensors' bytes, and each tensor is pointed at its part of them. */
static struct model load_pinned(const char *path, enum pinbuf_file_mode mode)
{
	struct model model = open_model(path, false);
	struct pinbuf_load_opts opts = {
		.struct_size = sizeof(opts),
		.mode = mode,
		.alignment = gguf_get_alignment(model.index),
	};
	char *base;

	model.bytes = pinbuf_load(path, gguf_get_data_offset(model.index), PINBUF_TO_END, &opts);
	if (!model.bytes)
		errx(1, "%s", pinbuf_last_error());
	base = pinbuf_data(model.bytes);
	model.view = ggml_backend_cpu_buffer_from_ptr(base, pinbuf_size(model.bytes));

	for_each_tensor(tensor, model.tensors) {
		int64_t id = gguf_find_tensor(model.index, ggml_get_name(tensor));
		char *data = base + gguf_get_tensor_offset(model.index, id);

		if (ggml_backend_tensor_alloc(model.view, tensor, data) != GGML_STATUS_SUCCESS)
			errx(1, "ggml refuses the place of a tensor");
	}
	return model;
}

static void close_model(struct model *model)
{
	ggml_backend_buffer_free(model->view);
	pinbuf_unref(model->bytes);
	ggml_free(model->tensors);
	gguf_free(model->index);
}

static void compute(const struct model *model, float result[OUTPUTS])
{
	struct ggml_context *context = new_context();
	struct ggml_cgraph *graph = ggml_new_graph(context);
	struct ggml_tensor *x = ggml_new_tensor_2d(context, GGML_TYPE_F32, WIDTH, BATCH);

	for (size_t i = 0; i < OUTPUTS; i++)
		ggml_get_data_f32(x)[i] = sinf((float)i);
	x = ggml_mul_mat(context, ggml_get_tensor(model->tensors, "up"), x);
	x = ggml_relu(context, ggml_add(context, x, ggml_get_tensor(model->tensors, "bias")));
	x = ggml_mul_mat(context, ggml_get_tensor(model->tensors, "down"), x);
	ggml_build_forward_expand(graph, x);
	if (ggml_graph_compute_with_ctx(context, graph, THREADS) != GGML_STATUS_SUCCESS)
		errx(1, "ggml cannot compute the layer");
	memcpy(result, x->data, OUTPUTS * sizeof(*result));
	ggml_free(context);
}

static bool gives(const struct model *model, const float expected[OUTPUTS])
{
	float result[OUTPUTS];

	compute(model, result);
	for (size_t i = 0; i < OUTPUTS; i++) {
		if (result[i] != expected[i])
			return false;
	}
	return true;
}

static void compare(const char *path, enum pinbuf_file_mode mode, const char *name,
		    const float expected[OUTPUTS])
{
	struct model model = load_pinned(path, mode);
	size_t size = pinbuf_size(model.bytes);

	if (!gives(&model, expected))
		errx(1, "%s: the results differ", name);
	/* If ggml had a copy, it would not notice this. */
	if (!pinbuf_is_read_only(model.bytes)) {
		memset(pinbuf_data(model.bytes), 0, size);
		if (gives(&model, expected))
			errx(1, "%s: ggml did not compute on our bytes", name);
	}
	printf("%-6s  %zu bytes of %s tensors, used in place: all %zu results are the same\n", name,
	       size, pinbuf_guarantee_name(pinbuf_guarantee_of(model.bytes)), OUTPUTS);
	close_model(&model);
}

int main(int argc, char **argv)
{
	float expected[OUTPUTS];
	struct model own;

	if (argc != 2)
		errx(2, "name the GGUF file to write");
	write_model(argv[1]);
	own = open_model(argv[1], true);
	compute(&own, expected);
	close_model(&own);

	compare(argv[1], PINBUF_FILE_READ, "read", expected);
	compare(argv[1], PINBUF_FILE_DIRECT, "direct", expected);
	compare(argv[1], PINBUF_FILE_MAP, "map", expected);
	return 0;
}
