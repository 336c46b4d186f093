# SPDX-License-Identifier: MIT
# libpinbuf, static and shared, from the same objects.

VERSION := $(shell sed -n 's/.*define PINBUF_VERSION "\(.*\)"/\1/p' include/pinbuf/base.h)
SOVERSION := $(firstword $(subst ., ,$(VERSION)))

LIB_OBJS := $(call objects,$(sort $(wildcard lib/*/*.c lib/*/*/*.c)))
LIB_A := $(O)/libpinbuf.a
LIB_SO := $(O)/libpinbuf.so

all: $(LIB_A) $(LIB_SO)

$(LIB_OBJS): LOCAL_CFLAGS += -Ilib -fPIC -fvisibility=hidden -fno-semantic-interposition

$(LIB_A): $(LIB_OBJS)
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
