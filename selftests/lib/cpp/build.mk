# SPDX-License-Identifier: GPL-2.0
# Tests of pinbuf.hpp, with the strict warnings that its users may have on.

CPP_SOURCES := $(wildcard selftests/lib/cpp/*.cpp)
CPP_PROGRAMS := $(CPP_SOURCES:%.cpp=$(O)/%)
TEST_SOURCES += $(CPP_SOURCES)
CPP_TEST_FLAGS = -Iselftests -std=c++17 -Wall -Wextra -Wpedantic -Wconversion -Wold-style-cast \
	$(if $(WERROR),-Werror) $(INSTRUMENT) $(CFLAGS)

selftests: $(CPP_PROGRAMS)

$(O)/obj/selftests/lib/cpp/%.o: selftests/lib/cpp/%.cpp $(if $(WERROR),$(LENIENT))
	@mkdir -p $(@D)
	$(call say,CXX,$<)$(CXX) $(ALL_CPPFLAGS) $(CPP_TEST_FLAGS) -MMD -MP -c -o $@ $<

$(CPP_PROGRAMS): private LOCAL_LDLIBS += -lstdc++
$(CPP_PROGRAMS): $(O)/%: $(O)/obj/%.o $(TEST_COMMON) $(LIB_A)
	$(link)

$(O)/selftests/lib/cpp/buffer: | $(COMMAND)
