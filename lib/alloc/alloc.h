/* SPDX-License-Identifier: MIT */
/* What the layers above use of the allocator, beside its public calls. */
#ifndef PB_ALLOC_ALLOC_H
#define PB_ALLOC_ALLOC_H

#include "alloc/front/request.h"
#include "alloc/heap/hook.h"
#include "alloc/heap/span.h"
#include "alloc/lifecycle/retire.h"

#endif
