/* SPDX-License-Identifier: MIT */
/* A thread's NUMA memory policy: where it lets pages lie, and how another thread works under it. */
#ifndef PB_BASE_POLICY_H
#define PB_BASE_POLICY_H

#include <limits.h>
#include <stdbool.h>

/* As many as Linux can be built for. */
#define PB_MAX_NODES 1024

struct pb_nodes {
	unsigned long bits[PB_MAX_NODES / LONG_BIT];
};

static inline bool pb_nodes_have(const struct pb_nodes *nodes, unsigned int node)
{
	return nodes->bits[node / LONG_BIT] >> node % LONG_BIT & 1;
}

static inline void pb_nodes_add(struct pb_nodes *nodes, unsigned int node)
{
	nodes->bits[node / LONG_BIT] |= 1UL << node % LONG_BIT;
}

/* Zeroes where there is only one node to choose from. */
struct pb_policy {
	int mode;
	struct pb_nodes nodes;
	unsigned int home; /* the node that the thread was running on */
};

bool pb_has_several_nodes(void);

/*
 * Whether this thread is under a seccomp filter. One may kill it for placing threads or pages, as
 * systemd's ~@resources does, so the library then places only what the user has asked it to.
 */
bool pb_is_filtered(void);

void pb_policy_read(struct pb_policy *policy);

/* Makes this thread get its pages where the thread that @wanted was read from does. */
void pb_policy_adopt(const struct pb_policy *wanted);

/* The nodes to which this thread's policy binds it; none if it may use any. */
void pb_bound_nodes(struct pb_nodes *nodes);

#endif
