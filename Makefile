# SPDX-License-Identifier: MIT
# The entry point. Each folder says what it builds in a build.mk of its own.

include tools/dev/rules.mk

.DEFAULT_GOAL := all
.PHONY: all everything clean help

all: ## build the library and the command

everything: all ## build the tests, benchmarks and examples too

include lib/build.mk
# Interception hands small blocks to glibc's own allocator.
include $(filter-out $(if $(GLIBC_MINOR),,tools/preload/%),$(sort $(wildcard tools/*/build.mk)))
include selftests/build.mk Documentation/build.mk

clean: ## remove every output
	$(call say,CLEAN,$(O))rm -rf $(O)

help: ## list these targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1\t\2/p' $(filter-out %.d,$(MAKEFILE_LIST)) | \
		sort | expand -t 16
	@echo
	@echo 'V=1 shows commands, O=DIR moves the outputs, WERROR=1 makes warnings fatal,'
	@echo 'SANITIZE=address,undefined or SANITIZE=thread instruments the code, VALGRIND=1'
	@echo 'shows blocks to Valgrind, and CHECK_HEAP=1 checks the metadata of the heap. Give such a'
	@echo 'build an O of its own.'

-include $(shell find $(O)/obj -name '*.d' 2>/dev/null)
