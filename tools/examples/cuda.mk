# SPDX-License-Identifier: MIT

$(O)/examples/cuda: LOCAL_LDLIBS += -ldl
