# SPDX-License-Identifier: MIT
$(O)/bench/alloc: LOCAL_LDLIBS += -lxsmm -lxsmmnoblas -ldl -lrt -lm
