# SPDX-License-Identifier: GPL-2.0

# The harness declares no prototypes for a fixture's functions.
$(O)/obj/selftests/kmod/%.o: LOCAL_CFLAGS += -Wno-missing-prototypes

# Debian keeps the kernel's x86 headers, which serve both widths, in the 64-bit directory.
ifneq ($(filter x86_64-%,$(shell $(CC) -dumpmachine)),)
$(O)/obj/selftests/kmod/compat32.o: LOCAL_CFLAGS += -m32 -idirafter /usr/include/x86_64-linux-gnu
$(O)/selftests/kmod/compat32: LOCAL_LDLIBS += -m32
endif
