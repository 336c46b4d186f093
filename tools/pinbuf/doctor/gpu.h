/* SPDX-License-Identifier: MIT */
/* Whether a GPU's driver takes our memory. */
#ifndef TOOLS_PINBUF_DOCTOR_GPU_H
#define TOOLS_PINBUF_DOCTOR_GPU_H

#include "facts.h"
#include "finding.h"

void check_gpu(struct finding *finding, const struct facts *facts);

#endif
