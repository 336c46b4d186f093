# SPDX-License-Identifier: MIT
# The man pages, made from the headers and from the command's manual.

MAN := $(O)/man

.PHONY: man

man: $(MAN)/done ## build the man pages

$(MAN)/done: $(wildcard include/pinbuf/*.h include/uapi/linux/*.h Documentation/man/*.py) \
		Documentation/command.md
	$(call say,MAN,$(MAN))rm -rf $(MAN) && python3 -B Documentation/man/generate.py $(MAN) \
		$(VERSION) && touch $@
