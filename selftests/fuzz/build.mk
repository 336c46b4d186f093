# SPDX-License-Identifier: GPL-2.0
# Each C file here is a libFuzzer target, linked with a library that clang has instrumented.

FUZZERS := $(patsubst selftests/fuzz/%.c,fuzzers/%,$(wildcard selftests/fuzz/*.c))
FUZZ_FLAGS ?= -seed=1 -runs=20000 -max_len=1024 -len_control=0

.PHONY: fuzz

everything: $(call objects,$(wildcard selftests/fuzz/*.c))

# In place of the harness's flags, which clang does not know.
$(O)/obj/selftests/fuzz/%.o: LOCAL_CFLAGS = -Ilib -Itools

$(O)/fuzzers/size_range: $(call objects,tools/preload/range.c)
$(O)/fuzzers/load_command: $(call objects,$(patsubst %,tools/pinbuf/%.c,command text \
	load/load load/progress))
$(O)/fuzzers/keeper: $(call objects,$(patsubst %,tools/pinbuf/%.c,array command text \
	$(addprefix keeper/,conversation entry request store systemd table)))

$(O)/fuzzers/%: LDFLAGS += -fsanitize=fuzzer
$(O)/fuzzers/%: $(O)/obj/selftests/fuzz/%.o $(LIB_A)
	$(link)

fuzz: ## fuzz for a short, seeded round; FUZZ_FLAGS=-max_total_time=600 goes on for longer
	@$(MAKE) O=$(O)/fuzz CC=clang SANITIZE=address,undefined \
		CFLAGS='-O1 -g -fsanitize=fuzzer-no-link' $(addprefix $(O)/fuzz/,$(FUZZERS))
	@for fuzzer in $(addprefix $(O)/fuzz/,$(FUZZERS)); do \
		printf '  %-7s %s\n' FUZZ $$fuzzer; \
		$$fuzzer -artifact_prefix=$$fuzzer- $(FUZZ_FLAGS) >$$fuzzer.log 2>&1 || \
			{ tail -n 60 $$fuzzer.log; exit 1; }; \
	done
