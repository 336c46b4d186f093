# SPDX-License-Identifier: GPL-2.0

$(filter $(O)/selftests/lib/share/keeper%,$(TEST_PROGRAMS)): | $(COMMAND)
