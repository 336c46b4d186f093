/* SPDX-License-Identifier: MIT */
/* Why /dev/pinbuf does not open, and the command that mends it. */
#ifndef TOOLS_PINBUF_DOCTOR_DEVICE_H
#define TOOLS_PINBUF_DOCTOR_DEVICE_H

#include <stdbool.h>
#include <stddef.h>

#include "finding.h"

/* @err is that of pinbuf_get_device_info(). */
void diagnose_device(struct finding *finding, int err, bool in_container);
/* For a module that does open. */
void diagnose_version(struct finding *finding, bool in_container);

/* How many users are in the group of /dev/pinbuf, unless that is root's. */
size_t count_device_members(void);

#endif
