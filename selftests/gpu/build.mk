# SPDX-License-Identifier: GPL-2.0
# The checks for a machine with a GPU. They fetch nothing, and need no toolkit.

TORCH_PYTHON ?= python3

.PHONY: check-gpu

test-subjects: $(O)/examples/cuda

# Apart from the other tests' objects, which wait for the harness to be fetched.
$(O)/selftests/gpu/check: selftests/gpu/check.c $(LIB_A)
	@mkdir -p $(@D)
	$(call say,CC,$<)$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(ALL_LDFLAGS) -o $@ $^ -ldl

# It builds what it needs by itself, so that a build that fails is in the report too.
check-gpu: ## check and time pinbuf on an NVIDIA GPU, and write build/gpu/report.txt
	@$(TORCH_PYTHON) selftests/gpu/report.py $(O)/gpu $(or $(POOL_MIB),8192)
