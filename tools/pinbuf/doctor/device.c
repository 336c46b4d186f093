// SPDX-License-Identifier: MIT
/* Why /dev/pinbuf does not open, and the command that mends it. */
#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "device.h"
#include "../procfs.h"

#define NODE "/dev/pinbuf"
#define GROUP_ACCESS (S_IRGRP | S_IWGRP)

/* The shell looks names up, so that none has to be quoted here. */
#define USER "\"$(id -un)\""
#define GROUP "\"$(stat -c %%G " NODE ")\""

static bool is_installed(void)
{
	struct utsname system;
	char path[PATH_MAX];

	uname(&system);
	snprintf(path, sizeof(path), "/lib/modules/%s/modules.dep", system.release);
	return file_contains(path, "/pinbuf.ko");
}

static void diagnose_unloaded(struct finding *finding)
{
	const char *signing = file_contains("/sys/module/module/parameters/sig_enforce", "Y") ?
				      "; this kernel takes only signed modules" :
				      "";

	if (access("/proc/modules", F_OK)) {
		conclude(
			finding, SEVERITY_WARNING,
			"this kernel cannot load modules, so pages may move; boot one that can, install pinbuf-dkms, then run \"sudo modprobe pinbuf\"");
	} else if (is_installed()) {
		conclude(finding, SEVERITY_WARNING, "not loaded, so pages may move%s", signing);
		prescribe(finding, "sudo modprobe pinbuf");
	} else {
		conclude(finding, SEVERITY_WARNING,
			 "not installed, so pages may move; build it in pinbuf's source tree%s",
			 signing);
		prescribe(finding, "make -C \"/lib/modules/$(uname -r)/build\" M=\"$PWD\" && "
				   "sudo insmod pinbuf.ko");
	}
}

static bool is_listed_in(gid_t gid)
{
	const struct passwd *user = getpwuid(geteuid());
	const struct group *group = getgrgid(gid);

	if (!user || !group)
		return false;
	for (char **member = group->gr_mem; *member; member++)
		if (!strcmp(*member, user->pw_name))
			return true;
	return false;
}

static void diagnose_permission(struct finding *finding, const struct stat *node)
{
	if (!node->st_gid || (node->st_mode & GROUP_ACCESS) != GROUP_ACCESS) {
		conclude(finding, SEVERITY_WARNING,
			 "loaded, but " NODE
			 " is open to no group; give it one, then log in again");
		prescribe(finding, "sudo groupadd -rf pinbuf && sudo chgrp pinbuf " NODE
				   " && sudo chmod 660 " NODE " && sudo usermod -aG pinbuf " USER);
	} else if (is_listed_in(node->st_gid)) {
		conclude(finding, SEVERITY_WARNING,
			 "loaded, but this session is older than your joining the group of " NODE);
		prescribe(finding, "newgrp " GROUP);
	} else {
		conclude(finding, SEVERITY_WARNING,
			 "loaded, but you are not in the group of " NODE
			 "; join it, then log in again");
		prescribe(finding, "sudo usermod -aG " GROUP " " USER);
	}
}

void diagnose_device(struct finding *finding, int err)
{
	struct stat node;

	if (access("/sys/module/pinbuf", F_OK)) {
		diagnose_unloaded(finding);
	} else if (stat(NODE, &node) || !access(NODE, R_OK | W_OK)) {
		conclude(finding, SEVERITY_WARNING,
			 "loaded, but " NODE " does not open (%s); a container must be given it",
			 strerror(-err));
		prescribe(finding, "docker run --device " NODE " --group-add " GROUP " IMAGE");
	} else {
		diagnose_permission(finding, &node);
	}
}
