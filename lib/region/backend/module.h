/* SPDX-License-Identifier: MIT */
/* Reaching the module through /dev/pinbuf. */
#ifndef PB_REGION_MODULE_H
#define PB_REGION_MODULE_H

#include <stdint.h>

#include <linux/pinbuf.h>

/* These two return -errno with no error text set. */
int pb_device_open(void);
/* PINBUF_IOC_DEVICE_INFO, with @cgroup as there. */
int pb_device_query(struct pinbuf_ioc_device_info *info, uint64_t cgroup);

/* Explains such an error. @need says what wanted the device. */
int pb_device_fail(int err, const char *need);
/* What to do about an errno that names no limit. */
const char *pb_device_remedy(int code);

#endif
