// SPDX-License-Identifier: MIT
/* Words for the guarantees, and the version. */
#include <pinbuf/base.h>

const char *pinbuf_guarantee_name(enum pinbuf_guarantee guarantee)
{
	switch (guarantee) {
	case PINBUF_PAGEABLE:
		return "pageable";
	case PINBUF_LOCKED:
		return "locked";
	case PINBUF_PINNED:
		return "pinned";
	}
	return "unknown";
}

const char *pinbuf_version(void)
{
	return PINBUF_VERSION;
}
