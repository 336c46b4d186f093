# SPDX-License-Identifier: MIT
# Installing and packaging. See Documentation/install.md.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
UDEVDIR ?= /usr/lib/udev

INSTALL_TARGETS := install uninstall install-module uninstall-module

.PHONY: $(INSTALL_TARGETS) deb

# Through the environment, where any character is safe.
$(foreach name,O VERSION DESTDIR PREFIX BINDIR LIBDIR INCLUDEDIR DATADIR UDEVDIR, \
	$(eval $(INSTALL_TARGETS): export PINBUF_INSTALL_$(name) = $$($(name))))

install: all man ## install the library and the command under DESTDIR and PREFIX
	@tools/install/files add library

uninstall: man ## remove what "make install" installed
	@tools/install/files remove library

install-module: ## install the module's source for DKMS, and its udev rule
	@tools/install/files add module

uninstall-module: ## remove what "make install-module" installed
	@tools/install/files remove module

deb: ## build Debian packages in build/deb
	@tools/install/build-debs $(O)/deb
