# SPDX-License-Identifier: GPL-2.0

test-subjects: $(DEMO) $(O)/examples/stream $(O)/examples/pool

NEIGHBOUR := $(O)/selftests/tools/libneighbour.so

$(NEIGHBOUR): selftests/tools/preload/neighbour.cpp selftests/tools/preload/neighbour.h
	@mkdir -p $(@D)
	$(call say,CXX,$<)$(CXX) $(ALL_CPPFLAGS) -std=c++17 -Wall -Wextra $(if $(WERROR),-Werror) \
		$(CFLAGS) -fPIC -shared -Wl,-soname,$(@F) -o $@ $<

# The test looks at freed pointers, and the compiler must not reason its allocations away.
$(O)/obj/selftests/tools/preload.o: LOCAL_CFLAGS += -fno-builtin -Wno-use-after-free \
	-Wno-maybe-uninitialized

# The shared libraries, in the order that LD_PRELOAD would give, leave libpinbuf.a nothing to add.
$(O)/selftests/tools/preload: private LOCAL_LDLIBS += -Wl,-rpath,'$$ORIGIN:$$ORIGIN/../..'
$(O)/selftests/tools/preload: $(PRELOAD_SO) $(LIB_SO) $(NEIGHBOUR)
