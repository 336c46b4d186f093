# SPDX-License-Identifier: MIT
# The demo. An example that needs more than the library has its rules in NAME.mk.

DEMO := $(O)/examples/demo

.PHONY: demo

everything: $(DEMO)

$(DEMO): $(call objects,tools/examples/demo.c) $(LIB_A)
	$(link)

demo: all $(DEMO) ## load a file (FILE=...), slice, scatter and gather it
	@$(DEMO) "$${FILE:-$(LIB_A)}"

include $(filter-out tools/examples/build.mk,$(wildcard tools/examples/*.mk))
