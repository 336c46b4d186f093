# SPDX-License-Identifier: MIT
# Compiler flags and the generic rules that every build.mk relies on.

O ?= build
CFLAGS ?= -O2 -g

ifneq ($(CROSS_COMPILE),)
CC := $(CROSS_COMPILE)gcc
CXX := $(CROSS_COMPILE)g++
AR := $(CROSS_COMPILE)ar
endif

MAKEFLAGS += --no-builtin-rules --no-print-directory
.DELETE_ON_ERROR:
.SECONDARY:

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wundef -Wvla -Wstrict-prototypes \
	-Wmissing-prototypes -Wno-unused-parameter $(if $(WERROR),-Werror)
INSTRUMENT := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all \
	-fno-omit-frame-pointer)
DEBUG_AIDS := $(if $(VALGRIND),-DPINBUF_VALGRIND) $(if $(CHECK_HEAP),-DPINBUF_CHECK_HEAP)

# Such as 36; empty with another C library.
GLIBC_MINOR := $(shell echo __GLIBC_MINOR__ | $(CC) -E -P -include features.h - 2>&1 | grep -xE '[0-9]+')
FILL_INS := $(if $(filter-out 28 29 30 31 32 33,$(GLIBC_MINOR)),,-include lib/base/libc.h)

# A folder adds to LOCAL_CFLAGS and LOCAL_LDLIBS for its own targets.
ALL_CPPFLAGS = -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -Iinclude -Iinclude/uapi $(DEBUG_AIDS) \
	$(FILL_INS) $(CPPFLAGS)
ALL_CFLAGS = -std=gnu11 -pthread $(WARNINGS) $(INSTRUMENT) $(CFLAGS) $(LOCAL_CFLAGS)
ALL_LDFLAGS = -pthread $(INSTRUMENT) $(LDFLAGS)

# $(call say,VERB,FILE) opens a recipe line: one short line, or the command under V=1.
say = $(if $(V),,@printf '  %-7s %s\n' '$(1)' '$(2)'; )

# $(call objects,SOURCES)
objects = $(patsubst %.c,$(O)/obj/%.o,$(1))

# The recipe of any program: its objects, then its shared libraries, then its archives.
define link
@mkdir -p $(@D)
$(call say,LD,$@)$(CC) $(ALL_LDFLAGS) -o $@ $(filter %.o,$^) $(filter %.so,$^) \
	$(filter %.a,$^) $(LOCAL_LDLIBS) -ldl
endef

# Marks the last compilation that tolerated warnings: WERROR=1 repeats it and all before it.
LENIENT := $(O)/obj/lenient

$(LENIENT):
	@mkdir -p $(@D) && touch $@

$(O)/obj/%.o: %.c $(if $(WERROR),$(LENIENT))
	@mkdir -p $(@D)
	$(call say,CC,$<)$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<
	$(if $(WERROR),,@touch $(LENIENT))
