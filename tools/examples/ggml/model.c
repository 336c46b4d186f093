// SPDX-License-Identifier: MIT
/* ggml reads the index of each file, and one pinbuf_load_pieces() gets every tensor of them all. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <gguf.h>

#include "model.h"

#define SPLIT_ENDING "-%05zu-of-%05zu.gguf"
#define SPLIT_ENDING_LENGTH strlen("-00001-of-00002.gguf")
/* What ggml asks for, and GGUF files have by default. A tensor that lacks it is copied. */
#define ALIGNMENT 32

static void *new_array(size_t count, size_t size)
{
	void *array = calloc(count + 1, size);

	if (!array)
		err(1, "no room for the list of tensors");
	return array;
}

/* Takes over @path. ggml reads only the names, types and shapes of the tensors. */
static struct split open_split(char *path)
{
	struct split split = { .path = path };
	struct gguf_init_params params = { .no_alloc = true, .ctx = &split.tensors };
	struct stat file;

	if (!path)
		err(1, "no room for a path");
	if (stat(path, &file))
		err(1, "cannot find %s", path);
	split.size = (size_t)file.st_size;
	split.index = gguf_init_from_file(path, params);
	if (!split.index)
		errx(1, "ggml cannot read %s; name a whole GGUF file", path);
	return split;
}

static void close_split(struct split *split)
{
	ggml_free(split->tensors);
	gguf_free(split->index);
	free(split->path);
}

/* 0 if the file has no such number. */
static size_t number_in(const struct split *split, const char *name)
{
	int64_t key = gguf_find_key(split->index, name);

	if (key < 0 || gguf_get_kv_type(split->index, key) != GGUF_TYPE_UINT16)
		return 0;
	return gguf_get_val_u16(split->index, key);
}

static size_t count_splits(const struct split *split)
{
	return number_in(split, "split.count") ?: 1;
}

/* The splits of a model differ only in the number in their names. NULL without memory. */
static char *path_of_split(const char *path, size_t number, size_t count)
{
	int stem = (int)strlen(path) - (int)SPLIT_ENDING_LENGTH;
	char *sibling;

	if (stem < 0 || strncmp(path + stem + strlen("-00001"), "-of-", strlen("-of-")) != 0)
		errx(1, "%s is one of %zu splits; give it back a name such as model" SPLIT_ENDING,
		     path, count, number, count);
	return asprintf(&sibling, "%.*s" SPLIT_ENDING, stem, path, number, count) < 0 ? NULL :
											sibling;
}

/* A file under another's name would give some tensors twice, and others not at all. */
static struct split open_sibling(const char *path, size_t number, size_t count)
{
	struct split split = open_split(path_of_split(path, number, count));
	size_t own_number = number_in(&split, "split.no") + 1;

	if (own_number != number || count_splits(&split) != count)
		errx(1, "%s holds split %zu of %zu; download it again", split.path, own_number,
		     count_splits(&split));
	return split;
}

static void open_splits(struct model *model, const char *path)
{
	struct split named = open_split(strdup(path));
	size_t count = count_splits(&named);

	model->split_count = count;
	model->splits = new_array(count, sizeof(*model->splits));
	for (size_t i = 0; i < count; i++) {
		model->splits[i] = count == 1 ? named : open_sibling(path, i + 1, count);
		model->weight_count += (size_t)gguf_get_n_tensors(model->splits[i].index);
	}
	if (count > 1)
		close_split(&named);
}

/* Returns how many tensors the file has. */
static size_t list_tensors(const struct split *split, struct weight *weights,
			   struct pinbuf_piece *pieces)
{
	size_t count = (size_t)gguf_get_n_tensors(split->index);
	struct ggml_tensor *tensor = ggml_get_first_tensor(split->tensors);

	/* The context has them in the order of the index. */
	for (size_t i = 0; i < count; i++, tensor = ggml_get_next_tensor(split->tensors, tensor)) {
		weights[i].tensor = tensor;
		pieces[i] = (struct pinbuf_piece){
			.path = split->path,
			.offset = gguf_get_data_offset(split->index) +
				  gguf_get_tensor_offset(split->index, (int64_t)i),
			.size = ggml_nbytes(tensor),
			.alignment = ALIGNMENT,
		};
		/* pinbuf would refuse this too, but knows no tensor's name. */
		if (pieces[i].offset + pieces[i].size > split->size)
			errx(1, "%s is cut short, and lacks bytes of tensor %s; download it again",
			     split->path, ggml_get_name(tensor));
	}
	return count;
}

static void point_at(struct weight *weight, struct pinbuf *bytes)
{
	void *data = pinbuf_data(bytes);
	ggml_backend_buffer_t view = ggml_backend_cpu_buffer_from_ptr(data, pinbuf_size(bytes));

	weight->bytes = bytes;
	if (pinbuf_size(bytes) &&
	    ggml_backend_tensor_alloc(view, weight->tensor, data) != GGML_STATUS_SUCCESS)
		errx(1, "ggml refuses the place of a tensor");
	weight->tensor->buffer = view;
}

struct model model_load(const char *path, enum pinbuf_file_mode mode, uint64_t flags)
{
	struct pinbuf_load_opts opts = { .struct_size = sizeof(opts),
					 .mode = mode,
					 .flags = flags };
	struct model model = { 0 };
	struct pinbuf_piece *pieces;
	struct pinbuf **bufs;

	open_splits(&model, path);
	model.weights = new_array(model.weight_count, sizeof(*model.weights));
	pieces = new_array(model.weight_count, sizeof(*pieces));
	bufs = new_array(model.weight_count, sizeof(struct pinbuf *));
	for (size_t i = 0, listed = 0; i < model.split_count; i++)
		listed += list_tensors(&model.splits[i], model.weights + listed, pieces + listed);

	if (pinbuf_load_pieces(pieces, model.weight_count, bufs, &opts))
		errx(1, "%s", pinbuf_last_error());
	for (size_t i = 0; i < model.weight_count; i++)
		point_at(&model.weights[i], bufs[i]);
	free(bufs);
	free(pieces);
	return model;
}

void model_free(struct model *model)
{
	for (size_t i = 0; i < model->weight_count; i++) {
		ggml_backend_buffer_free(model->weights[i].tensor->buffer);
		pinbuf_unref(model->weights[i].bytes);
	}
	for (size_t i = 0; i < model->split_count; i++)
		close_split(&model->splits[i]);
	free(model->weights);
	free(model->splits);
}
