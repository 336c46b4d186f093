# SPDX-License-Identifier: GPL-2.0
# make -C /lib/modules/$(uname -r)/build M=$PWD

obj-m := pinbuf.o
pinbuf-y := $(addprefix kmod/,cache.o device.o dmabuf.o extents.o fill.o inode.o map.o pages.o \
	pin.o quota.o reaper.o refusal.o region.o request.o stats.o)

# The module has the release's version, by which "pinbuf doctor" knows one that is out of date.
pinbuf-version := $(shell sed -n 's/.*define PINBUF_VERSION //p' $(src)/include/pinbuf/base.h)

ccflags-y := -I$(src)/include/uapi -DPINBUF_VERSION='$(pinbuf-version)'

# Takes effect only on a kernel with CONFIG_GCOV_KERNEL.
GCOV_PROFILE := y

# PINBUF_SELFTESTS=m adds the modules that only tests load.
obj-$(PINBUF_SELFTESTS) += selftests/kmod/modules/
