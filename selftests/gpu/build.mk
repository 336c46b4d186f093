# SPDX-License-Identifier: GPL-2.0
# The checks for a machine with a GPU. They fetch nothing, and need no toolkit.

GPU_CHECK := $(O)/selftests/gpu/check
TORCH_PYTHON ?= python3

.PHONY: check-gpu

test-subjects: $(GPU_CHECK) $(O)/examples/cuda

# Apart from the other tests' objects, which wait for the harness to be fetched.
$(GPU_CHECK): selftests/gpu/check.c $(LIB_A)
	@mkdir -p $(@D)
	$(call say,CC,$<)$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(ALL_LDFLAGS) -o $@ $^ -ldl

check-gpu: all $(GPU_CHECK) ## check registration and time transfers on an NVIDIA GPU
	@$(O)/pinbuf doctor
	@for step in driver block buffer pin reuse transfers pool; do $(GPU_CHECK) $$step 256m; done
	@if $(TORCH_PYTHON) -c 'import torch; assert torch.cuda.is_available()' 2>/dev/null; then \
		$(MAKE) PYTHON=$(TORCH_PYTHON) python && env -u PINBUF_REGISTER \
			PYTHONPATH=$(O)/python $(TORCH_PYTHON) selftests/gpu/torch_checks.py; \
	else \
		echo "pinbuf.torch was not checked: set TORCH_PYTHON to a Python whose torch has a GPU"; \
	fi
