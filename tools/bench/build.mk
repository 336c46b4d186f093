# SPDX-License-Identifier: MIT
# Each NAME.c, NAME.cpp or NAME.py here is a benchmark program; NAME.mk adds what it needs.

BENCH_C := $(patsubst tools/bench/%.c,$(O)/bench/%,$(wildcard tools/bench/*.c))
BENCH_CXX := $(patsubst tools/bench/%.cpp,$(O)/bench/%,$(wildcard tools/bench/*.cpp))
BENCH_HARNESS := $(call objects,tools/bench/harness/bench.c)
BENCH_WANTED := $(foreach row,$(ROW),$(O)/bench/$(firstword $(subst /, ,$(row))))

.PHONY: bench bench-programs

$(BENCH_C) $(BENCH_CXX): LOCAL_LDLIBS += -lm

$(BENCH_C): $(O)/bench/%: $(O)/obj/tools/bench/%.o $(BENCH_HARNESS) $(LIB_A)
	$(link)

$(BENCH_CXX): $(O)/bench/%: tools/bench/%.cpp $(BENCH_HARNESS) $(LIB_A)
	@mkdir -p $(@D)
	$(call say,CXX,$<)$(CXX) $(ALL_CPPFLAGS) -std=c++17 -Wall -Wextra $(if $(WERROR),-Werror) \
		-Wno-missing-field-initializers $(CFLAGS) $(LOCAL_CFLAGS) $(ALL_LDFLAGS) \
		-MMD -MP -MF $(O)/obj/tools/bench/$*.d -o $@ $< $(filter %.o %.a,$^) $(LOCAL_LDLIBS)

bench-programs: $(LIB_SO) $(filter $(or $(BENCH_WANTED),%),$(BENCH_C) $(BENCH_CXX))

# Off Debian, the user installs the peers.
bench: ## run the benchmarks beside their peers; ROW=copy/2k picks some
	-@tools/dev/install-packages --bench
	@tools/dev/venv bench >/dev/null
	@$(MAKE) bench-programs
	@tools/bench/run --build $(O) $(ROW)

include $(filter-out tools/bench/build.mk,$(wildcard tools/bench/*.mk))
