# SPDX-License-Identifier: MIT
# ggml on pinbuf's memory. Debian 12 has none, so it comes from conda-forge's llama.cpp, unless
# GGML_PREFIX names a place with include/ggml.h and lib/libggml-cpu.so.

GGML_EXAMPLES := $(O)/examples/ggml-layer $(O)/examples/ggml-list

.PHONY: example-ggml

example-ggml: $(GGML_EXAMPLES) ## fetch ggml, and run it on a model that pinbuf loaded (MODEL=...)
	@$(if $(MODEL),$(O)/examples/ggml-list "$$MODEL",$(O)/examples/ggml-layer $(O)/examples/layer)

$(O)/examples/ggml-list: $(call objects,tools/pinbuf/crc32.c tools/pinbuf/text.c)

$(GGML_EXAMPLES): $(O)/examples/ggml-%: tools/examples/ggml/%.c tools/examples/ggml/model.c \
		tools/examples/ggml/model.h tools/dev/conda-packages/ggml $(LIB_A)
	@mkdir -p $(@D)
	$(call say,CC,$<)prefix=$(or $(GGML_PREFIX),$$(tools/dev/conda ggml)) && \
		$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(ALL_LDFLAGS) -isystem "$$prefix/include" \
		-o $@ $(filter %.c %.o,$^) $(LIB_A) -L"$$prefix/lib" -Wl,-rpath,"$$prefix/lib" \
		-lggml-cpu -lggml-base -lm
