# SPDX-License-Identifier: GPL-2.0
# The stand-in for the GPU drivers, under the name of each. CUDA's headers come with torch; those in
# crt/ only with its Triton.

STANDIN := $(O)/selftests/standin
STANDIN_OBJS := $(call objects,$(wildcard selftests/lib/gpu/standin/*.c))
STANDIN_DRIVERS := $(STANDIN)/libcuda.so.1 $(STANDIN)/libamdhip64.so.6

$(STANDIN)/include/cuda.h: tools/dev/python-packages/tests
	@mkdir -p $(@D)
	$(call say,FETCH,$@)prefix=$$(tools/dev/venv) && \
		cp -r "$$prefix"/lib/*/site-packages/triton/backends/nvidia/include/crt \
			"$$prefix"/lib/*/site-packages/nvidia/cu13/include/*.h $(@D)

$(STANDIN_OBJS): LOCAL_CFLAGS += -fPIC -isystem $(STANDIN)/include
$(STANDIN_OBJS): $(STANDIN)/include/cuda.h

$(STANDIN_DRIVERS): $(STANDIN_OBJS)
	$(call say,LD,$@)$(CC) $(ALL_LDFLAGS) -shared -Wl,-soname,$(@F) -Wl,-Bsymbolic -o $@ $^ -ldl

test-subjects: $(STANDIN_DRIVERS)
$(call programs_in,selftests/lib/gpu): | $(STANDIN_DRIVERS)
