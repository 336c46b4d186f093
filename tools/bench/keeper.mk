# SPDX-License-Identifier: MIT
# By its path, as the command's rules are read after these.
$(O)/bench/keeper: | $(O)/pinbuf
