# SPDX-License-Identifier: GPL-2.0

test-subjects: $(DEMO) $(O)/examples/stream $(O)/examples/pool $(O)/examples/cache
