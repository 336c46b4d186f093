# SPDX-License-Identifier: MIT
# The module, built for each kernel that the guests run.

GUEST_KERNELS := 6.1 6.12 newest
MODULE_SOURCES := Kbuild include/uapi/linux/pinbuf.h include/pinbuf/base.h tools/vm/build-module \
	$(filter-out %.mod.c, \
	$(wildcard kmod/*.[ch] selftests/kmod/modules/*.[ch] selftests/kmod/modules/Kbuild))

.PHONY: module module-check FORCE

module: $(GUEST_KERNELS:%=$(O)/kmod/%/pinbuf.ko) ## build the module for the guests' kernels

module-check: $(GUEST_KERNELS:%=$(O)/kmod/%/sparse.ok) ## check the module with W=1 and sparse

# Names the headers in use. It changes when a newer kernel comes out, or debug.config is edited.
$(O)/kmod/%/headers: FORCE
	@mkdir -p $(@D) && headers=$$(tools/vm/fetch headers $*) && \
		{ grep -qsxF "$$headers" $@ || echo "$$headers" >$@; }

$(O)/kmod/%/pinbuf.ko: $(O)/kmod/%/headers $(MODULE_SOURCES)
	$(call say,KBUILD,$@)tools/vm/build-module $* $(@D)

$(O)/kmod/%/sparse.ok: $(O)/kmod/%/pinbuf.ko
	$(call say,SPARSE,$<)tools/vm/build-module $* $(@D) C=2 && touch $@

# Coverage is measured in one guest, so it leaves out the programs that ask for their own.
MODULE_TESTS := $(patsubst %.c,$(O)/%,$(shell grep -L 'selftest:.* vm=' selftests/kmod/*.c))

.PHONY: coverage-module debug-kernel

debug-kernel: packages
	@tools/dev/install-packages bc bison flex libelf-dev
	@tools/vm/fetch image debug >/dev/null

coverage-module: debug-kernel $(MODULE_TESTS) ## measure the tests' coverage of the module
	@tools/vm/coverage $(O)/coverage/kmod $(MODULE_TESTS)
