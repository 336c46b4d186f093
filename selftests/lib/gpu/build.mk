# SPDX-License-Identifier: GPL-2.0
# The stand-in for the GPU drivers, under the name of each. Only cuda.h is taken from the toolkit.

STANDIN := $(O)/selftests/standin
STANDIN_OBJ := $(call objects,selftests/lib/gpu/standin/driver.c)
STANDIN_DRIVERS := $(STANDIN)/libcuda.so.1 $(STANDIN)/libamdhip64.so.6

$(STANDIN)/cuda.h: tools/dev/conda-packages/cuda
	@mkdir -p $(@D)
	$(call say,FETCH,$@)prefix=$$(tools/dev/conda cuda) && \
		cp "$$prefix/targets/x86_64-linux/include/cuda.h" $@

$(STANDIN_OBJ): LOCAL_CFLAGS += -fPIC -isystem $(STANDIN)
$(STANDIN_OBJ): $(STANDIN)/cuda.h

$(STANDIN_DRIVERS): $(STANDIN_OBJ)
	$(call say,LD,$@)$(CC) $(ALL_LDFLAGS) -shared -Wl,-soname,$(@F) -Wl,-Bsymbolic -o $@ $<

test-subjects: $(STANDIN_DRIVERS)
$(call programs_in,selftests/lib/gpu): | $(STANDIN_DRIVERS)
