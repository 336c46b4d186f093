# SPDX-License-Identifier: MIT
# The Python package, importable with PYTHONPATH=$(O)/python. pip runs these rules too; see setup.py.

PYTHON ?= /usr/bin/python3

PYTHON_OBJS := $(call objects,$(sort $(wildcard tools/python/native/*.c)))
PYTHON_FILES := $(patsubst tools/%,$(O)/%,$(shell find tools/python/pinbuf -type f ! -name '*.pyc'))
PYTHON_NATIVE := $(O)/python/pinbuf/_native.so
PYTHON_LIBRARY := $(O)/python/pinbuf/libpinbuf-python.so

# Asked once, and only when needed: nothing else that make builds takes Python.
PYTHON_INCLUDES = $(eval PYTHON_INCLUDES := -isystem $(or \
	$(shell $(PYTHON) -c 'import shlex, sysconfig; print(shlex.quote(sysconfig.get_path("include")))'), \
	$(error $(PYTHON) does not run; install python3-dev)))$(PYTHON_INCLUDES)

.PHONY: python

everything test-subjects: python
python: $(PYTHON_NATIVE) $(PYTHON_FILES) ## build the Python package into build/python

$(PYTHON_OBJS): LOCAL_CFLAGS += -fPIC -fvisibility=hidden $(PYTHON_INCLUDES)

# Other modules may have used up the loader's static TLS, so the files that have thread-local
# variables are compiled once more, to do without it.
THREAD_LOCAL_SOURCES := $(sort $(wildcard lib/alloc/*/*.c) \
	$(shell grep -rlE --include='*.c' 'pb_thread_local|pb_self' lib))

$(O)/obj/dynamic/%.o: %.c
	@mkdir -p $(@D)
	$(call say,CC,$< for Python)$(CC) $(ALL_CPPFLAGS) -DPB_DYNAMIC_TLS $(ALL_CFLAGS) $(LIB_CFLAGS) \
		-MMD -MP -c -o $@ $<

# The package brings the library along, so that pip needs nothing else installed. It is a file of
# its own, so that a copy which the process has preloaded wins over it.
$(PYTHON_LIBRARY): $(filter-out $(call objects,$(THREAD_LOCAL_SOURCES)),$(LIB_OBJS)) \
		$(call objects,$(addprefix dynamic/,$(THREAD_LOCAL_SOURCES)))
	@mkdir -p $(@D)
	$(link_shared)

$(PYTHON_NATIVE): $(PYTHON_OBJS) $(PYTHON_LIBRARY)
	$(call say,LD,$@)$(CC) $(ALL_LDFLAGS) -shared -Wl,-z,nodelete -Wl,-rpath,'$$ORIGIN' \
		-o $@ $^ -ldl

$(PYTHON_FILES): $(O)/%: tools/%
	@mkdir -p $(@D) && cp $< $@
