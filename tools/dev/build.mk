# SPDX-License-Identifier: MIT
# Checking the project. See Documentation/contributing.md.

.PHONY: check check-deep test lint packages record-abi

everything: bench-programs

SYSTEM := $(shell . /etc/os-release 2>/dev/null && echo $$ID-$$VERSION_ID)

ifeq ($(filter debian-12 debian-13,$(SYSTEM)),)
check: all
	@echo 'This is not Debian 12 or 13, so nothing is installed, and the linters are left out.'
	@selftests/run --available --env check
else
check: packages ## lint, and test here and in guests; ALL=1 adds arm64, toolchains, packaging and fuzzing
	@tools/dev/venv >/dev/null
	@$(MAKE) WERROR=1 lint
	$(if $(ALL),@$(MAKE) -j$$(nproc) fuzz)
	@WERROR=1 selftests/run --env $(if $(ALL),all,check)
endif

check-deep: debug-kernel ## fuzz, run the whole matrix, and stress the debug kernel; PARTS= picks some
	@tools/dev/install-packages --all
	@tools/dev/check-deep $(PARTS)

test: ## run the quick tests, on this machine
	@selftests/run --env host

lint: ## check formatting, lint and type-check
	@tools/dev/lint

packages: ## install the Debian packages that "make check" needs
	@tools/dev/install-packages $(if $(ALL),--all)

record-abi: all ## record the binary interface that CI holds the library to
	$(call say,ABI,selftests/packaging/abi)tools/dev/abi record $(O)

COVERED := $(O)/coverage/lib
COVERED_TESTS := $(patsubst %.c,$(COVERED)/%,$(wildcard selftests/lib/*/*.c))

.PHONY: coverage coverage-library

coverage: coverage-library coverage-module ## measure the tests' coverage of the library and the module

coverage-library: packages
	@$(MAKE) O=$(COVERED) CFLAGS=-O0 $(COVERED)/obj/selftests/coverage/exit.o
	@$(MAKE) -j$$(nproc) O=$(COVERED) CFLAGS='-O0 --coverage -fprofile-update=atomic' \
		LDFLAGS='--coverage -Wl,--wrap=_exit $(COVERED)/obj/selftests/coverage/exit.o' \
		$(COVERED_TESTS)
	@tools/dev/coverage-library $(COVERED) $(COVERED_TESTS)

# The wheel is built from the sdist, which shows that to be whole.
.PHONY: wheel
wheel: ## build an sdist and a manylinux wheel in build/dist
	@rm -rf $(O)/dist && PATH=$$(tools/dev/venv wheel)/bin:$$PATH && unset MAKEFLAGS && \
		python -m build --outdir $(O)/dist && \
		python -m auditwheel repair --wheel-dir $(O)/dist $(O)/dist/*-linux_*.whl && \
		rm $(O)/dist/*-linux_*.whl
