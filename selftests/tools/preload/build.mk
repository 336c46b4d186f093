# SPDX-License-Identifier: GPL-2.0

NEIGHBOUR := $(O)/selftests/tools/preload/libneighbour.so

$(NEIGHBOUR): $(addprefix selftests/tools/preload/neighbour/neighbour.,cpp h)
	@mkdir -p $(@D)
	$(call say,CXX,$<)$(CXX) $(ALL_CPPFLAGS) -std=c++17 -Wall -Wextra $(if $(WERROR),-Werror) \
		$(CFLAGS) -fPIC -shared -Wl,-soname,$(@F) -o $@ $<

INTERCEPTED := $(addprefix selftests/tools/preload/,preload unnoticed)

# These look at freed pointers, and the compiler must not reason their allocations away.
$(INTERCEPTED:%=$(O)/obj/%.o): LOCAL_CFLAGS += -fno-builtin -Wno-use-after-free \
	-Wno-maybe-uninitialized

# The shared libraries, in the order that LD_PRELOAD would give, leave libpinbuf.a nothing to add.
$(INTERCEPTED:%=$(O)/%): private LOCAL_LDLIBS += -Wl,-rpath,'$$ORIGIN:$$ORIGIN/../../..'
$(INTERCEPTED:%=$(O)/%): $(PRELOAD_SO) $(LIB_SO) $(NEIGHBOUR)
