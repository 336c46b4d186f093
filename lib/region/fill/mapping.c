// SPDX-License-Identifier: MIT
/* Mapping a region, and placing it on a NUMA node. */
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/addresses.h"
#include "base/error.h"
#include "base/policy.h"
#include "region/fill/fill.h"

int pb_region_map(struct pb_region *region, int fd, size_t alignment, int protection)
{
	int flags = MAP_FIXED | (fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED);
	size_t size = region->size * pb_mapping_count(region->style.flags);

	alignment = pb_max(alignment, size >= pb_huge_size() ? pb_huge_size() : pb_page_size());
	region->base = pb_reserve_aligned(size, alignment);
	if (!region->base)
		return pb_fail(
			ENOMEM,
			"no address space for %zu bytes aligned to %zu; ask for less, or raise ulimit -v or vm.max_map_count",
			size, alignment);

	if (mmap(region->base, region->size, protection, flags, fd, 0) == MAP_FAILED ||
	    (size > region->size && mmap(region->base + region->size, region->size, protection,
					 flags, fd, 0) == MAP_FAILED) ||
	    ((region->style.flags & PINBUF_REGION_NO_INHERIT) &&
	     madvise(region->base, size, MADV_DONTFORK)) ||
	    ((region->style.flags & PINBUF_REGION_NO_DUMP) &&
	     madvise(region->base, size, MADV_DONTDUMP)))
		return pb_fail(
			errno,
			"cannot map %zu bytes: %m; ask for less, or raise ulimit -v or vm.max_map_count",
			size);
	/* Only advice, which a kernel without huge pages refuses. */
	if (size >= pb_huge_size())
		madvise(region->base, size, MADV_HUGEPAGE);
	return 0;
}

int pb_node_fail(uint64_t node)
{
	return pb_fail(
		ENODEV,
		"NUMA node %ju has no memory for this process; pick one from /sys/devices/system/node/has_memory",
		(uintmax_t)node);
}

static long set_policy(const struct pb_region *region, int mode, unsigned int flags)
{
	struct pb_nodes nodes = { 0 };

	pb_nodes_add(&nodes, region->style.node);
	return syscall(SYS_mbind, region->base, region->size, mode, &nodes, PB_MAX_NODES + 1UL,
		       flags);
}

int pb_region_bind(const struct pb_region *region)
{
	bool strict = region->style.flags & PINBUF_REGION_NODE_STRICT;
	unsigned int node = region->style.node;

	if (!(region->style.flags & PB_REGION_NODE_FLAGS))
		return 0;
	/* Even if strict: under MPOL_BIND, a fault on a full node wakes the OOM killer. */
	if (!set_policy(region, MPOL_PREFERRED, 0))
		return 0;

	if (errno == EINVAL)
		return pb_node_fail(node);
	/* A kernel without NUMA has node 0 alone, and a preference may go unmet. */
	if ((errno == ENOSYS && !node) || !strict)
		return 0;
	return pb_fail(EOPNOTSUPP,
		       "mbind() to node %u is refused; use PINBUF_REGION_NODE_PREFERRED", node);
}

int pb_region_confine(const struct pb_region *region)
{
	/* Moving stalls every CPU, so look first. It reclaims on the node, and kills no one. */
	if (!set_policy(region, MPOL_BIND, MPOL_MF_STRICT) || errno == ENOSYS)
		return 0;
	if (!set_policy(region, MPOL_BIND, MPOL_MF_STRICT | MPOL_MF_MOVE))
		return 1;
	return pb_fail(
		ENOMEM,
		"NUMA node %u has no room for %zu bytes; free some, or use PINBUF_REGION_NODE_PREFERRED",
		region->style.node, region->size);
}

/* It passes over memory that has a policy of its own, even one that says what the thread's does. */
void pb_region_stop_balancing(const struct pb_region *region)
{
	struct pb_policy policy;

	if (!pb_has_several_nodes() || (region->style.flags & PB_REGION_NODE_FLAGS) ||
	    pb_is_filtered())
		return;
	pb_policy_read(&policy);
	syscall(SYS_mbind, region->base, region->size,
		policy.mode == MPOL_DEFAULT ? MPOL_LOCAL : policy.mode, &policy.nodes,
		PB_MAX_NODES + 1UL, 0);
}
