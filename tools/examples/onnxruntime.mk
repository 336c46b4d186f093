# SPDX-License-Identifier: MIT
# ONNX Runtime on pinbuf's memory. Debian 12 has none, so it comes from conda-forge, unless
# ORT_PREFIX names a place with include/ and lib/libonnxruntime.so.

ORT_EXAMPLE := $(O)/examples/onnxruntime

.PHONY: example-onnxruntime

example-onnxruntime: $(ORT_EXAMPLE) ## fetch ONNX Runtime, and run a model on pinbuf's allocator
	@$(ORT_EXAMPLE)

$(ORT_EXAMPLE): tools/examples/onnxruntime/main.c tools/dev/conda-packages/onnxruntime $(LIB_A)
	@mkdir -p $(@D)
	$(call say,CC,$<)prefix=$(or $(ORT_PREFIX),$$(tools/dev/conda onnxruntime)) && \
		$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(ALL_LDFLAGS) -isystem "$$prefix/include" \
		-isystem "$$prefix/include/onnxruntime/core/session" -o $@ $< $(LIB_A) \
		-L"$$prefix/lib" -Wl,-rpath,"$$prefix/lib" -lonnxruntime -ldl
