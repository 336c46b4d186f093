# SPDX-License-Identifier: GPL-2.0
# The linker sends each call that support/inject.c wraps through it.

INJECTED := $(shell sed -nE 's/^(WRAP(_IF)?.|[a-z].*__wrap_)(\w+).*/\3/p' \
	selftests/lib/faults/support/inject.c)

$(O)/selftests/lib/faults/%: private LOCAL_LDLIBS += $(INJECTED:%=-Wl,--wrap=%)
$(O)/selftests/lib/faults/sharing: | $(COMMAND)
