# SPDX-License-Identifier: MIT
# Each C file here is a whole program. One that needs more than the library says so in NAME.mk.

EXAMPLES := $(patsubst tools/%.c,$(O)/%,$(sort $(wildcard tools/examples/*.c)))
DEMO := $(O)/examples/demo

.PHONY: examples demo

everything: examples
examples: $(EXAMPLES) ## build the example programs

$(EXAMPLES): $(O)/examples/%: $(O)/obj/tools/examples/%.o $(LIB_A)
	$(link)

demo: ## load a file (FILE=...), slice, scatter and gather it
	@$(CC) -E -include stdio.h - </dev/null >/dev/null 2>&1 || \
		tools/dev/install-packages gcc libc6-dev
	@$(MAKE) -j$$(nproc) all $(DEMO)
	@$(DEMO) "$${FILE:-$(LIB_A)}"

include $(filter-out tools/examples/build.mk,$(wildcard tools/examples/*.mk))
