# SPDX-License-Identifier: MIT
# libpinbuf, static and shared, from the same objects.

LIB_OBJS := $(call objects,$(sort $(wildcard lib/*/*.c)))
LIB_A := $(O)/libpinbuf.a
LIB_SO := $(O)/libpinbuf.so

all: $(LIB_A) $(LIB_SO)

$(LIB_OBJS): LOCAL_CFLAGS += -Ilib -fPIC -fvisibility=hidden -fno-semantic-interposition

$(LIB_A): $(LIB_OBJS)
	$(call say,AR,$@)rm -f $@ && $(AR) rcs $@ $^

# nodelete: worker threads and thread destructors would outlive a dlclose().
$(LIB_SO): $(LIB_OBJS)
	$(call say,LD,$@)$(CC) $(ALL_LDFLAGS) -shared -Wl,-z,nodelete -Wl,-Bsymbolic-functions -o $@ $^
