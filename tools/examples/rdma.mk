# SPDX-License-Identifier: MIT

$(O)/examples/rdma: LOCAL_LDLIBS += -libverbs
