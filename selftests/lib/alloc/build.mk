# SPDX-License-Identifier: GPL-2.0
ALLOC_TESTS := $(O)/selftests/lib/alloc

$(ALLOC_TESTS)/uring: LOCAL_LDLIBS += -luring

# helpers/misuse once more, with the allocator as it is built for Valgrind.
$(O)/obj/valgrind/%.o: %.c
	@mkdir -p $(@D)
	$(call say,CC,$< for Valgrind)$(CC) $(ALL_CPPFLAGS) -DPINBUF_VALGRIND $(ALL_CFLAGS) -Ilib \
		-MMD -MP -c -o $@ $<

$(ALLOC_TESTS)/helpers/misuse-valgrind: $(call objects,selftests/lib/alloc/helpers/misuse.c) \
		$(call objects,$(addprefix valgrind/,$(wildcard lib/alloc/*/*.c))) $(LIB_A)
	$(link)

$(ALLOC_TESTS)/debuggers: | $(if $(SANITIZE),,$(ALLOC_TESTS)/helpers/misuse-valgrind)
