/* SPDX-License-Identifier: MIT */
/* A thread's NUMA memory policy, for another thread to work under. */
#ifndef PB_BASE_POLICY_H
#define PB_BASE_POLICY_H

#include <limits.h>

/* As many as Linux can be built for. */
#define PB_POLICY_NODES 1024

/* Zeroes where there is only one node to choose from. */
struct pb_policy {
	int mode;
	unsigned long nodes[PB_POLICY_NODES / LONG_BIT];
};

/* Reads a policy under which any thread gets its pages where this one does. */
void pb_policy_read(struct pb_policy *policy);

/* Gives this thread @wanted, unless *@current, which starts as zeroes, is that. */
void pb_policy_adopt(struct pb_policy *current, const struct pb_policy *wanted);

#endif
