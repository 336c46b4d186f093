# SPDX-License-Identifier: MIT
# The module, built for each kernel that the guests run.

GUEST_KERNELS := 6.1 6.12
MODULE_SOURCES := Kbuild include/uapi/linux/pinbuf.h tools/vm/build-module $(filter-out %.mod.c, \
	$(wildcard kmod/*.[ch] selftests/kmod/modules/*.[ch] selftests/kmod/modules/Kbuild))

.PHONY: module module-check

module: $(GUEST_KERNELS:%=$(O)/kmod/%/pinbuf.ko) ## build the module for the guests' kernels

module-check: $(GUEST_KERNELS:%=$(O)/kmod/%/sparse.ok) ## check the module with W=1 and sparse

$(O)/kmod/debug/pinbuf.ko: tools/vm/debug.config

$(O)/kmod/%/pinbuf.ko: $(MODULE_SOURCES)
	$(call say,KBUILD,$@)tools/vm/build-module $* $(@D)

$(O)/kmod/%/sparse.ok: $(O)/kmod/%/pinbuf.ko
	$(call say,SPARSE,$<)tools/vm/build-module $* $(@D) C=2 && touch $@
