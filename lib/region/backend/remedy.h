/* SPDX-License-Identifier: MIT */
/* The remedies in error texts that differ in a container, where they lie with whoever starts it. */
#ifndef PB_REGION_REMEDY_H
#define PB_REGION_REMEDY_H

enum pb_remedy {
	PB_LOAD_MODULE,
	PB_PASS_DEVICE,
	PB_JOIN_GROUP,
	PB_RAISE_MEMLOCK,
	PB_RAISE_CGROUP,
	PB_ALLOW_URING,
};

const char *pb_remedy(enum pb_remedy remedy);

#endif
