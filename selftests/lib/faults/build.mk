# SPDX-License-Identifier: GPL-2.0
# The linker sends each call that support/inject.c wraps through it.

INJECTED := $(shell awk -F'[(,)]' '/^WRAP/ { print $$2 }' selftests/lib/faults/support/inject.c)

$(O)/selftests/lib/faults/%: LOCAL_LDLIBS += $(INJECTED:%=-Wl,--wrap=%)
