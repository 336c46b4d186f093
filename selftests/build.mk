# SPDX-License-Identifier: GPL-2.0
# Every C file in a test folder is a program. Below a folder, support/*.c is linked into each of
# its programs, and helpers/*.c are programs that only tests start. A folder's own build.mk adds
# flags and libraries:
#
#	$(O)/selftests/kmod/uring: LOCAL_LDLIBS += -luring

TEST_FOLDERS := $(patsubst %/,%,$(wildcard selftests/lib/*/ selftests/kmod/ selftests/tools/*/ \
	selftests/packaging/))

# $(call programs_in,FOLDERS)
programs_in = $(patsubst %.c,$(O)/%,$(sort $(wildcard $(addsuffix /*.c,$(1)))))

TEST_PROGRAMS := $(call programs_in,$(TEST_FOLDERS))
TEST_HELPERS := $(call programs_in,$(addsuffix /helpers,$(TEST_FOLDERS)))
TEST_COMMON := $(O)/selftests/libcommon.a
HARNESS := $(O)/selftests/harness

# What the runner runs, by source. A folder's build.mk adds what it builds by rules of its own.
TEST_SOURCES = $(TEST_PROGRAMS:$(O)/%=%.c) \
	$(shell find $(TEST_FOLDERS) -maxdepth 1 -type f -perm -u+x)

.PHONY: selftests test-subjects list-tests

everything: selftests
selftests: test-subjects $(TEST_PROGRAMS) ## build the test programs

# What tests outside selftests/lib may start or load.
test-subjects: all $(TEST_HELPERS) $(HARNESS)/kselftest_harness.h

list-tests: ## list the sources of the test programs
	@printf '%s\n' $(sort $(TEST_SOURCES))

# Without apt, set KSELFTEST to tools/testing/selftests of Linux 6.12's source.
$(HARNESS)/kselftest_harness.h:
	@mkdir -p $(@D)
	$(call say,FETCH,$@)tools=$(or $(KSELFTEST),$$(tools/vm/fetch tools)) && \
		cp "$$tools"/kselftest*.h $(@D)

# The harness's macros compare mixed signs and pointers with 0, use longjmp(), and define undeclared
# functions and unread variables.
$(O)/obj/selftests/%.o: LOCAL_CFLAGS += -Iselftests -isystem $(HARNESS) -Wno-sign-compare \
	-Wno-unknown-warning-option -Wno-clobbered -Wno-missing-prototypes \
	-Wno-pointer-integer-compare -Wno-unused-but-set-global
$(O)/obj/selftests/lib/%.o: LOCAL_CFLAGS += -Ilib
$(call objects,$(shell find selftests -name '*.c')): | $(HARNESS)/kselftest_harness.h

$(TEST_COMMON): $(call objects,$(sort $(wildcard selftests/common/*.c)))
	$(call say,AR,$@)rm -f $@ && $(AR) rcs $@ $^

$(TEST_PROGRAMS) $(TEST_HELPERS): $(O)/%: $(O)/obj/%.o $(TEST_COMMON) $(LIB_A)
	$(link)

$(foreach folder,$(TEST_FOLDERS),$(eval \
	$(call programs_in,$(folder)): $(call objects,$(wildcard $(folder)/support/*.c)) \
		| $(call programs_in,$(folder)/helpers)))

include $(wildcard $(addsuffix /build.mk,$(TEST_FOLDERS) selftests/fuzz selftests/gpu))
