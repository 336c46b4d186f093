// SPDX-License-Identifier: MIT
/* The remedies that differ in a container. */
#include "base/settings.h"
#include "base/util.h"
#include "region/backend/remedy.h"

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
