# SPDX-License-Identifier: MIT
# Checking the project. See Documentation/testing.md.

.PHONY: check test lint packages record-abi

everything: bench-programs

check: packages ## install what is missing, lint, and run every test, in guests too
	@$(MAKE) WERROR=1 lint
	@$(MAKE) -j$$(nproc) fuzz
	@WERROR=1 selftests/run --env all

test: ## run the quick tests, on this machine
	@selftests/run --env host

lint: ## check formatting, lint and type-check
	@tools/dev/lint

packages: ## install the Debian packages that "make check" needs
	@tools/dev/install-packages

record-abi: all ## record the binary interface that "make check" holds the library to
	$(call say,ABI,selftests/packaging/abi)tools/dev/abi record $(O)
