/* SPDX-License-Identifier: MIT */
/* Copy-on-write views of other processes' regions. */
#ifndef PB_SHARE_VIEW_H
#define PB_SHARE_VIEW_H

#include <pinbuf/buffer.h>

#include "region/import.h"

/* A pageable buffer of a part that lies within the region. */
struct pinbuf *pb_private_view(const struct pb_import *import, size_t offset, size_t size,
			       bool inherited);

#endif
