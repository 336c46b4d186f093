// SPDX-License-Identifier: MIT
/* A thread's NUMA memory policy. Where the kernel refuses these calls, nobody has one. */
#include <linux/mempolicy.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/policy.h"
#include "base/util.h"

/* The kernel takes one more than the number of bits. */
#define MAX_NODE (PB_POLICY_NODES + 1UL)

static bool has_several_nodes(void)
{
	struct pb_policy allowed = { 0 };
	int count = 0;

	syscall(SYS_get_mempolicy, NULL, allowed.nodes, MAX_NODE, NULL, MPOL_F_MEMS_ALLOWED);
	for (size_t i = 0; i < ARRAY_SIZE(allowed.nodes); i++)
		count += __builtin_popcountl(allowed.nodes[i]);
	return count > 1;
}

void pb_policy_read(struct pb_policy *policy)
{
	unsigned int node;

	*policy = (struct pb_policy){ .mode = MPOL_DEFAULT };
	if (!has_several_nodes() ||
	    syscall(SYS_get_mempolicy, &policy->mode, policy->nodes, MAX_NODE, NULL, 0))
		return;
	/* These two mean "the node that I run on", which would be the worker's. */
	if ((policy->mode == MPOL_DEFAULT || policy->mode == MPOL_LOCAL) &&
	    !syscall(SYS_getcpu, NULL, &node, NULL)) {
		policy->mode = MPOL_PREFERRED;
		policy->nodes[node / LONG_BIT] = 1UL << node % LONG_BIT;
	}
}

void pb_policy_adopt(struct pb_policy *current, const struct pb_policy *wanted)
{
	if (current->mode == wanted->mode &&
	    !memcmp(current->nodes, wanted->nodes, sizeof(wanted->nodes)))
		return;
	/* It refuses to prefer a node without memory. The last caller's policy must not stay. */
	if (syscall(SYS_set_mempolicy, wanted->mode, wanted->nodes, MAX_NODE))
		syscall(SYS_set_mempolicy, MPOL_DEFAULT, NULL, 0);
	*current = *wanted;
}
