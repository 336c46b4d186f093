# SPDX-License-Identifier: GPL-2.0

$(O)/selftests/lib/dma/devices: | $(addprefix $(O)/examples/,edu rdma vfio)
