# SPDX-License-Identifier: MIT
# libpinbuf, static and shared, from the same objects.

VERSION := $(shell sed -n 's/.*define PINBUF_VERSION "\(.*\)"/\1/p' include/pinbuf/base.h)
SOVERSION := $(firstword $(subst ., ,$(VERSION)))

LIB_OBJS := $(call objects,$(sort $(wildcard lib/*/*.c lib/*/*/*.c)))
LIB_A := $(O)/libpinbuf.a
LIB_SO := $(O)/libpinbuf.so

all: $(LIB_A) $(LIB_SO)

LIB_CFLAGS := -Ilib -fPIC -fvisibility=hidden -fno-semantic-interposition
$(LIB_OBJS): LOCAL_CFLAGS += $(LIB_CFLAGS)

# Nothing calls the handlers of fork() and exit, so a static link would leave them out. Each layer
# that has some goes into the archive as one object.
JOINED_LAYERS := registry alloc
layer_objects = $(filter $(O)/obj/lib/$(1)/%,$(LIB_OBJS))

$(O)/obj/lib/registry.o: $(call layer_objects,registry)
$(O)/obj/lib/alloc.o: $(call layer_objects,alloc)
# Given a sanitizer's flag, clang would put a copy of its runtime into each.
$(JOINED_LAYERS:%=$(O)/obj/lib/%.o):
	$(call say,LD,$@)$(CC) $(filter-out -fsanitize%,$(CFLAGS)) -nostdlib -r -o $@ $^

$(LIB_A): $(JOINED_LAYERS:%=$(O)/obj/lib/%.o) \
		$(filter-out $(foreach layer,$(JOINED_LAYERS),$(call layer_objects,$(layer))),$(LIB_OBJS))
	$(call say,AR,$@)rm -f $@ && $(AR) rcs $@ $^

# The recipe of NAME.so.VERSION. nodelete: workers and thread destructors would outlive dlclose().
define link_shared
$(call say,LD,$@)$(CC) $(ALL_LDFLAGS) -shared -Wl,-soname,$(@F:.$(VERSION)=.$(SOVERSION)) \
	-Wl,-z,nodelete -Wl,-Bsymbolic-functions -o $@ $(filter %.o,$^) $(LOCAL_LDLIBS) -ldl
endef

$(LIB_SO).$(VERSION): LOCAL_LDLIBS += -Wl,--version-script=lib/libpinbuf.map
$(LIB_SO).$(VERSION): $(LIB_OBJS) lib/libpinbuf.map
	$(link_shared)

$(O)/lib%.so: $(O)/lib%.so.$(VERSION)
	@ln -sf $(<F) $@.$(SOVERSION) && ln -sf $(@F).$(SOVERSION) $@
