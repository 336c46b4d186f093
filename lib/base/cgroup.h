/* SPDX-License-Identifier: MIT */
/* A walk from this thread's cgroup up to the top, in either version of cgroups. */
#ifndef PB_BASE_CGROUP_H
#define PB_BASE_CGROUP_H

#include "base/figures.h"

#define PB_NO_LIMIT UINT64_MAX

struct pb_cgroup {
	const char *controller;
	bool version_1;
	size_t mount_length;
	char folder[PB_FIGURES_SIZE];
	char text[PB_FIGURES_SIZE]; /* of the file that was read last */
};

/* Both return false if there is no such cgroup. */
bool pb_cgroup_first(struct pb_cgroup *group, const char *controller);
bool pb_cgroup_next(struct pb_cgroup *group);

/* A container may see its own cgroup at the top of the mount, and no folders for the others. */
#define pb_for_each_cgroup(group, controller) \
	for (bool more = pb_cgroup_first(group, controller); more; more = pb_cgroup_next(group))

/* Reads one of the controller's files: "stat" for memory.stat. */
const char *pb_cgroup_read(struct pb_cgroup *group, const char *file);
/* The number with which such a file starts, or PB_NO_LIMIT. */
uint64_t pb_cgroup_limit(struct pb_cgroup *group, const char *file);

#endif
