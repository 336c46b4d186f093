// SPDX-License-Identifier: MIT
/* The names of the limits, and the remedies. */
#include "base/error.h"
#include "base/settings.h"
#include "region/backend/refusal.h"

#define PARAMETERS "/sys/module/pinbuf/parameters/"

static const struct {
	const char *plain, *in_container;
} remedies[] = {
	[PB_LOAD_MODULE] = {
		"load the module with \"sudo modprobe pinbuf\"",
		"run \"sudo modprobe pinbuf\" on the host, and start the container with \"--device /dev/pinbuf\"",
	},
	[PB_PASS_DEVICE] = {
		"give the service \"BindPaths=/dev/pinbuf\" and \"DeviceAllow=/dev/pinbuf rw\"",
		"start the container with \"--device /dev/pinbuf\"",
	},
	[PB_JOIN_GROUP] = {
		"join its group with \"sudo usermod -aG pinbuf $USER\", then log in again",
		"start the container with \"--device /dev/pinbuf --group-add GID\", the ID of the host's group pinbuf",
	},
	[PB_RAISE_MEMLOCK] = {
		"raise it with \"ulimit -l\"",
		"raise \"ulimit -l\" by starting the container with \"--ulimit memlock=-1\" (in Kubernetes, add the capability IPC_LOCK)",
	},
	[PB_RAISE_CGROUP] = {
		"raise its memory.max (memory.limit_in_bytes in cgroup v1)",
		"raise its memory.max with the container's \"--memory\" (in Kubernetes, resources.limits.memory)",
	},
	[PB_ALLOW_URING] = {
		"allow io_uring_setup and io_uring_register in it",
		"start the container with \"--security-opt seccomp=FILE\", a profile that allows io_uring_setup and io_uring_register",
	},
};

/* The marks of Docker, Podman, Kubernetes, and of LXC and systemd-nspawn. */
static bool in_container(void)
{
	return !access("/.dockerenv", F_OK) || !access("/run/.containerenv", F_OK) ||
	       pb_getenv("KUBERNETES_SERVICE_HOST") || pb_getenv("container");
}

const char *pb_remedy(enum pb_remedy remedy)
{
	return in_container() ? remedies[remedy].in_container : remedies[remedy].plain;
}

static const struct {
	const char *name, *remedy;
} limits[] = {
	[PB_LIMIT_NONE] = { "nothing that can be read", NULL },
	[PB_LIMIT_MACHINE] = { "the machine's memory", "free some, or ask for less" },
	[PB_LIMIT_NODES] = { "the memory of the allowed NUMA nodes",
			     "free some there, or allow more nodes in the memory policy, cpuset.mems or the region's flags" },
	[PB_LIMIT_CGROUP] = { "the cgroup's limit", NULL },
	[PB_LIMIT_CGROUP_HIGH] = { "the cgroup's memory.high",
				   "raise it (MemoryHigh= in systemd), or ask for less" },
	[PB_LIMIT_HUGETLB] = { "the cgroup's hugetlb limit",
			       "raise its hugetlb.*.max (in Kubernetes, the limit hugepages-2Mi or -1Gi)" },
	[PB_LIMIT_MEMLOCK] = { "RLIMIT_MEMLOCK", "raise \"ulimit -l\"" },
	[PB_LIMIT_TOTAL_CAP] = { "the module's total cap", "raise " PARAMETERS "max_total_bytes" },
	[PB_LIMIT_USER_CAP] = { "the module's cap for each user",
				"raise " PARAMETERS "max_user_bytes" },
	[PB_LIMIT_PLACEMENT] = { "the free memory that meets the placement flags",
				 "drop a flag, or write 1 to /proc/sys/vm/compact_memory" },
	[PB_LIMIT_SIZE] = { "the largest such region", "split the request" },
};

void pb_room_narrow(struct pb_room *room, enum pb_limit kind, uint64_t limit, uint64_t used,
		    uint64_t margin)
{
	uint64_t spare = pb_less(limit, used + margin);

	if (spare < room->spare)
		*room = (struct pb_room){ spare, kind, limit, used, margin, room->cgroup_limit };
}

const char *pb_limit_name(enum pb_limit kind)
{
	return limits[kind].name;
}

int pb_room_fail(const struct pb_room *room, size_t size)
{
	const char *remedy = limits[room->kind].remedy ?: pb_remedy(PB_RAISE_CGROUP);
	uintmax_t limit = room->limit, used = room->used, margin = room->margin;

	if (!margin)
		return pb_fail(ENOMEM, "%zu more bytes exceed %s, %ju bytes with %ju in use; %s",
			       size, pb_limit_name(room->kind), limit, used, remedy);
	return pb_fail(
		ENOMEM,
		"%zu more bytes exceed %s, %ju bytes with %ju in use and %ju kept free; %s, or risk the OOM killer with PINBUF_ROOM_CHECK=off",
		size, pb_limit_name(room->kind), limit, used, margin, remedy);
}
