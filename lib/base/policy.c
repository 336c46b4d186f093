// SPDX-License-Identifier: MIT
/* A thread's NUMA memory policy. Where the kernel refuses these calls, nobody has one. */
#include <linux/mempolicy.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/figures.h"
#include "base/policy.h"

/* The kernel takes one more than the number of bits. */
#define MAX_NODE (PB_MAX_NODES + 1UL)
/* The rest of a mode is flags. */
#define MODE_MASK 0xff

/* Apart, so that its buffer is on the stack only once. Without sysfs there may be several. */
static pb_noinline bool reads_one_node(void)
{
	char text[PB_FIGURES_SIZE];

	return !strcmp(pb_read_figures(text, "/sys/devices/system/node/possible"), "0\n");
}

bool pb_has_several_nodes(void)
{
	static atomic_int at_least;

	if (!pb_load(&at_least))
		pb_store(&at_least, reads_one_node() ? 1 : 2);
	return pb_load(&at_least) > 1;
}

bool pb_is_filtered(void)
{
	return syscall(SYS_prctl, PR_GET_SECCOMP, 0UL, 0UL, 0UL, 0UL) > 0;
}

void pb_policy_read(struct pb_policy *policy)
{
	*policy = (struct pb_policy){ .mode = MPOL_DEFAULT };
	if (pb_has_several_nodes() &&
	    !syscall(SYS_get_mempolicy, &policy->mode, &policy->nodes, MAX_NODE, NULL, 0UL))
		syscall(SYS_getcpu, NULL, &policy->home, NULL);
}

void pb_policy_adopt(const struct pb_policy *wanted)
{
	struct pb_policy current, same = *wanted;

	if (!pb_has_several_nodes())
		return;
	/* These two mean "the node that I run on", which would be the worker's. */
	if ((same.mode == MPOL_DEFAULT || same.mode == MPOL_LOCAL) && !pb_is_filtered()) {
		same.mode = MPOL_PREFERRED;
		pb_nodes_add(&same.nodes, same.home);
	}
	pb_policy_read(&current);
	if (current.mode == same.mode && !memcmp(&current.nodes, &same.nodes, sizeof(same.nodes)))
		return;
	/* It refuses to prefer a node without memory. The last caller's policy must not stay. */
	if (syscall(SYS_set_mempolicy, same.mode, &same.nodes, MAX_NODE))
		syscall(SYS_set_mempolicy, MPOL_DEFAULT, NULL, 0UL);
}

/* Relative numbers count through the cpuset's nodes, round and round. */
static void resolve(const struct pb_nodes *relative, struct pb_nodes *nodes)
{
	struct pb_nodes allowed = { 0 };
	uint16_t list[PB_MAX_NODES], count = 0;

	syscall(SYS_get_mempolicy, NULL, &allowed, MAX_NODE, NULL, MPOL_F_MEMS_ALLOWED);
	for (uint16_t node = 0; node < PB_MAX_NODES; node++)
		if (pb_nodes_have(&allowed, node))
			list[count++] = node;
	for (unsigned int i = 0; count && i < PB_MAX_NODES; i++)
		if (pb_nodes_have(relative, i))
			pb_nodes_add(nodes, list[i % count]);
}

void pb_bound_nodes(struct pb_nodes *nodes)
{
	struct pb_policy policy;

	pb_policy_read(&policy);
	*nodes = (struct pb_nodes){ 0 };
	if ((policy.mode & MODE_MASK) != MPOL_BIND)
		return;
	if (policy.mode & MPOL_F_RELATIVE_NODES)
		resolve(&policy.nodes, nodes);
	else
		*nodes = policy.nodes;
}
