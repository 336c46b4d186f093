# SPDX-License-Identifier: MIT
# Debian's libxsmm is an archive, which ctypes cannot load.
$(O)/bench/libxsmm.so:
	@mkdir -p $(@D)
	$(call say,LD,$@)$(CC) -shared -o $@ -Wl,-u,libxsmm_otrans_thread -lxsmm -lxsmmnoblas -lm

bench-programs: python $(O)/bench/libxsmm.so
