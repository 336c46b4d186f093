# SPDX-License-Identifier: MIT
# Each C file here is a whole program. One that needs more than the library says so in NAME.mk.

EXAMPLES := $(patsubst tools/%.c,$(O)/%,$(sort $(wildcard tools/examples/*.c)))
DEMO := $(O)/examples/demo

.PHONY: examples demo

everything: examples
examples: $(EXAMPLES) ## build the example programs

$(EXAMPLES): $(O)/examples/%: $(O)/obj/tools/examples/%.o $(LIB_A)
	$(link)

demo: all $(DEMO) ## load a file (FILE=...), slice, scatter and gather it
	@$(DEMO) "$${FILE:-$(LIB_A)}"

include $(filter-out tools/examples/build.mk,$(wildcard tools/examples/*.mk))
