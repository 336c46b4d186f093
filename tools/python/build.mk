# SPDX-License-Identifier: MIT
# The Python package, importable with PYTHONPATH=$(O)/python. pip runs these rules too; see setup.py.

PYTHON ?= /usr/bin/python3

PYTHON_OBJS := $(call objects,$(sort $(wildcard tools/python/native/*.c)))
PYTHON_FILES := $(patsubst tools/%,$(O)/%,$(wildcard tools/python/pinbuf/*.py* \
	tools/python/pinbuf/py.typed))
PYTHON_NATIVE := $(O)/python/pinbuf/_native.so

# Asked once, and only when needed: nothing else that make builds takes Python.
PYTHON_INCLUDES = $(eval PYTHON_INCLUDES := $(or \
	$(shell $(PYTHON) -c 'import numpy, shlex, sysconfig; print(*("-isystem " + shlex.quote(path) \
		for path in (numpy.get_include(), sysconfig.get_path("include"))))'), \
	$(error $(PYTHON) cannot import NumPy; install python3-dev and python3-numpy)))$(PYTHON_INCLUDES)

.PHONY: python

everything test-subjects: python
python: $(PYTHON_NATIVE) $(PYTHON_FILES) ## build the Python package into build/python

$(PYTHON_OBJS): LOCAL_CFLAGS += -fPIC -fvisibility=hidden $(PYTHON_INCLUDES)

# The library is part of the extension, so that pip needs nothing else installed.
$(PYTHON_NATIVE): $(PYTHON_OBJS) $(LIB_OBJS)
	@mkdir -p $(@D)
	$(call say,LD,$@)$(CC) $(ALL_LDFLAGS) -shared -Wl,-z,nodelete -Wl,-Bsymbolic-functions \
		-o $@ $^

$(PYTHON_FILES): $(O)/%: tools/%
	@mkdir -p $(@D) && cp $< $@
