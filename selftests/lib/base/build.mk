# SPDX-License-Identifier: GPL-2.0

WORKERS_WRAPS := pthread_create pb_cond_wake_one sched_getaffinity open open64

$(O)/selftests/lib/base/workers: private LOCAL_LDLIBS += $(WORKERS_WRAPS:%=-Wl,--wrap=%)

$(O)/obj/selftests/lib/base/plugin/plugin.o: LOCAL_CFLAGS += -fPIC

$(O)/selftests/lib/base/plugin.so: $(O)/obj/selftests/lib/base/plugin/plugin.o $(LIB_A)
	@mkdir -p $(@D)
	$(call say,LD,$@)$(CC) $(ALL_LDFLAGS) -shared -o $@ $^ -ldl

$(O)/selftests/lib/base/unload: | $(O)/selftests/lib/base/plugin.so $(LIB_SO)
