# SPDX-License-Identifier: MIT

$(O)/examples/cache: LOCAL_LDLIBS += -luring
