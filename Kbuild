# SPDX-License-Identifier: GPL-2.0
# make -C /lib/modules/$(uname -r)/build M=$PWD

obj-m := pinbuf.o
pinbuf-y := $(addprefix kmod/,device.o dmabuf.o extents.o inode.o map.o pages.o pin.o quota.o \
	reaper.o refusal.o region.o request.o stats.o)

ccflags-y := -I$(src)/include/uapi

# Takes effect only on a kernel with CONFIG_GCOV_KERNEL.
GCOV_PROFILE := y

# PINBUF_SELFTESTS=m adds the modules that only tests load.
obj-$(PINBUF_SELFTESTS) += selftests/kmod/modules/
