# SPDX-License-Identifier: MIT
# The pinbuf command.

COMMAND := $(O)/pinbuf

all: $(COMMAND)

$(COMMAND): $(call objects,$(sort $(wildcard tools/pinbuf/*.c))) $(LIB_A)
	$(link)
