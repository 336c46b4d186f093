/* SPDX-License-Identifier: MIT */
/* What the layers above use of the allocator, beside its public calls. */
#ifndef PB_ALLOC_ALLOC_H
#define PB_ALLOC_ALLOC_H

#include "alloc/front/front.h"

#endif
