/* SPDX-License-Identifier: MIT */
/* Why /dev/pinbuf does not open, and the command that mends it. */
#ifndef TOOLS_PINBUF_DOCTOR_DEVICE_H
#define TOOLS_PINBUF_DOCTOR_DEVICE_H

#include "finding.h"

/* @err is that of pinbuf_get_device_info(). */
void diagnose_device(struct finding *finding, int err);

#endif
