/* SPDX-License-Identifier: MIT */
/* A walk from this thread's cgroup up to the top, in either version of cgroups. */
#ifndef PB_BASE_CGROUP_H
#define PB_BASE_CGROUP_H

#include "base/figures.h"

#define PB_NO_LIMIT UINT64_MAX

struct pb_cgroup {
	const char *prefix; /* of the files: a controller, as in "memory", or as in "hugetlb.2MB" */
	bool version_1;
	size_t mount_length;
	char folder[PB_FIGURES_SIZE];
	char text[PB_FIGURES_SIZE]; /* of the file that was read last */
};

/* Both return false if there is no such cgroup. */
bool pb_cgroup_first(struct pb_cgroup *group, const char *prefix);
bool pb_cgroup_next(struct pb_cgroup *group);

/* A container may see its own cgroup at the top of the mount, and no folders for the others. */
#define pb_for_each_cgroup(group, prefix) \
	for (bool more = pb_cgroup_first(group, prefix); more; more = pb_cgroup_next(group))

/* Reads one of those files: "stat" for memory.stat. */
const char *pb_cgroup_read(struct pb_cgroup *group, const char *file);
/* The number with which such a file starts, or PB_NO_LIMIT. */
uint64_t pb_cgroup_limit(struct pb_cgroup *group, const char *file);

#endif
