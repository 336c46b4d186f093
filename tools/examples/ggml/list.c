// SPDX-License-Identifier: MIT
/* Loads a real GGUF model, and prints each tensor's name, type, shape, bytes and CRC-32. */
#include <ctype.h>
#include <err.h>
#include <inttypes.h>
#include <stdio.h>

#include "../../pinbuf/crc32.h"
#include "../../pinbuf/text.h"
#include "model.h"

static void print_tensor(const struct ggml_tensor *tensor)
{
	print_escaped(stdout, ggml_get_name(tensor));
	putchar('\t');
	for (const char *c = ggml_type_name(tensor->type); *c; c++)
		putchar(toupper(*c));
	/* ggml has the innermost dimension first. */
	for (int last = ggml_n_dims(tensor) - 1, i = last; i >= 0; i--)
		printf("%c%" PRId64, i == last ? '\t' : ',', tensor->ne[i]);
	printf("\t%zu\t%08" PRIx32 "\n", ggml_nbytes(tensor),
	       crc32_update(0, tensor->data, ggml_nbytes(tensor)));
}

int main(int argc, char **argv)
{
	enum pinbuf_guarantee weakest = PINBUF_PINNED;
	struct model model;

	if (argc != 2)
		errx(2, "name a GGUF file, or any split of a model");
	model = model_load(argv[1], PINBUF_FILE_MAP, PINBUF_FILE_PIN);
	for (size_t i = 0; i < model.weight_count; i++) {
		print_tensor(model.weights[i].tensor);
		if (pinbuf_guarantee_of(model.weights[i].bytes) < weakest)
			weakest = pinbuf_guarantee_of(model.weights[i].bytes);
	}
	if (model.weight_count)
		warnx("files: %zu, tensors: %zu, memory: %s", model.split_count, model.weight_count,
		      pinbuf_guarantee_name(weakest));
	model_free(&model);
	return 0;
}
