# SPDX-License-Identifier: MIT
# The pinbuf command.

COMMAND := $(O)/pinbuf

all: $(COMMAND)

$(COMMAND): $(call objects,$(sort $(wildcard tools/pinbuf/*.c tools/pinbuf/*/*.c)) \
	tools/preload/range.c) $(LIB_A)
	$(link)

$(call objects,tools/pinbuf/run.c): LOCAL_CFLAGS = \
	-DMULTIARCH='"$(shell $(CC) -print-multiarch 2>/dev/null)"' \
	-DPRELOAD_SONAME='"libpinbuf-preload.so.$(SOVERSION)"'
$(COMMAND): LOCAL_LDLIBS += -ldl
