# SPDX-License-Identifier: GPL-2.0

$(O)/selftests/lib/dma/devices: | $(addprefix $(O)/examples/,edu rdma vfio)
$(O)/selftests/lib/dma/page_cache: | $(O)/examples/rdma
