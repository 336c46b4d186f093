# SPDX-License-Identifier: MIT
# ggml on pinbuf's memory. Debian 12 has no ggml, so conda-forge's llama.cpp is fetched, unless
# GGML_PREFIX names a place with include/ggml.h and lib/libggml-cpu.so.

MICROMAMBA ?= micromamba
GGML_FETCHED := $(O)/ggml
GGML_PREFIX ?= $(GGML_FETCHED)
GGML_EXAMPLE := $(O)/examples/ggml
GGML_OBJ := $(call objects,tools/examples/ggml/main.c)

.PHONY: example-ggml

example-ggml: $(GGML_EXAMPLE) ## fetch ggml with micromamba, and run it on a model that pinbuf loaded
	@$(GGML_EXAMPLE) $(O)/examples/model.gguf

$(GGML_FETCHED)/fetched:
	@command -v $(MICROMAMBA) >/dev/null || { \
		echo 'micromamba is missing. It is one file: put it in your PATH, as told at'; \
		echo 'https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html'; \
		echo 'Or name a ggml that you have: make example-ggml GGML_PREFIX=/usr/local'; \
		exit 1; } >&2
	$(call say,FETCH,llama.cpp from conda-forge)rm -rf $(@D) && $(MICROMAMBA) create --quiet \
		--yes --prefix "$(abspath $(@D))" --override-channels --channel conda-forge \
		'llama.cpp=*=cpu*'
	@touch $@

$(GGML_OBJ): LOCAL_CFLAGS += -isystem $(GGML_PREFIX)/include
$(GGML_OBJ): $(if $(filter $(GGML_FETCHED),$(GGML_PREFIX)),$(GGML_FETCHED)/fetched)

$(GGML_EXAMPLE): LOCAL_LDLIBS += -L$(GGML_PREFIX)/lib -Wl,-rpath,"$(abspath $(GGML_PREFIX))/lib" \
	-lggml-cpu -lggml-base -lm
$(GGML_EXAMPLE): $(GGML_OBJ) $(LIB_A)
	$(link)
