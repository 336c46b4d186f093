// SPDX-License-Identifier: MIT
/* Why /dev/pinbuf does not open, or is out of date, and the command that mends it. */
#include <errno.h>
#include <fnmatch.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <pinbuf/base.h>

#include "device.h"
#include "../procfs.h"

#define NODE "/dev/pinbuf"
#define MODULE "/sys/module/pinbuf"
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

static bool lists(const struct group *group, const struct passwd *user)
{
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
	} else if (lists(getgrgid(node->st_gid), getpwuid(geteuid()))) {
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

static void diagnose_container(struct finding *finding, int err, bool loaded)
{
	if (loaded)
		conclude(finding, SEVERITY_WARNING,
			 "loaded, but " NODE " does not open (%s); a container must be given it",
			 strerror(-err));
	else
		conclude(
			finding, SEVERITY_WARNING,
			"not loaded, so pages may move; install pinbuf-dkms and run \"sudo modprobe pinbuf\" on the host, then give the container the device");
	prescribe(finding,
		  "docker run --device " NODE " --group-add \"$(stat -c %%g " NODE ")\" IMAGE");
}

/* Our unit is the last part of a cgroup's path. Its name goes into a command, so it must be tame. */
static void diagnose_service(struct finding *finding, int err)
{
	char *group = read_line(AT_FDCWD, "/proc/self/cgroup", "0::");
	const char *unit = group ? strrchr(group, '/') : NULL;

	conclude(finding, SEVERITY_WARNING,
		 "loaded, but " NODE " does not open (%s), as in a service with PrivateDevices=yes",
		 strerror(-err));
	if (!unit || fnmatch("/[!-]*.service", unit, 0) ||
	    !fnmatch("/*[!-a-zA-Z0-9_.:@]*", unit, 0))
		unit = "/UNIT";
	prescribe(finding,
		  "sudo systemctl edit %s  # add BindPaths=" NODE " and DeviceAllow=" NODE " rw",
		  unit + 1);
	free(group);
}

void diagnose_device(struct finding *finding, int err, bool in_container)
{
	bool loaded = !access(MODULE, F_OK);
	struct stat node;

	if (in_container)
		diagnose_container(finding, err, loaded);
	else if (!loaded)
		diagnose_unloaded(finding);
	else if (err == -EPERM || stat(NODE, &node) || !access(NODE, R_OK | W_OK))
		diagnose_service(finding, err);
	else
		diagnose_permission(finding, &node);
}

/* The module has had a version since 1.2. */
void diagnose_version(struct finding *finding, bool in_container)
{
	char *version = read_line(AT_FDCWD, MODULE "/version", "");

	if (version ? strverscmp(version, pinbuf_version()) >= 0 : access(MODULE, F_OK)) {
		conclude(finding, SEVERITY_OK, "version %s is loaded, and " NODE " opens",
			 version ?: "unknown");
	} else {
		conclude(
			finding, SEVERITY_WARNING,
			"version %s is loaded, which works, but is older than the library, %s; end the programs that use it, and load the new one%s",
			version ?: "1.1 or earlier", pinbuf_version(),
			in_container ? " on the host" : "");
		prescribe(finding, "sudo modprobe -r pinbuf && sudo modprobe pinbuf");
	}
	free(version);
}

size_t count_device_members(void)
{
	const struct group *group;
	const struct passwd *user;
	struct stat node;
	size_t count = 0;

	group = stat(NODE, &node) || !node.st_gid ? NULL : getgrgid(node.st_gid);
	if (!group)
		return 0;
	while (group->gr_mem[count])
		count++;
	/* Those whose first group it is need not be listed. */
	while ((user = getpwent()))
		count += user->pw_gid == node.st_gid && !lists(group, user);
	endpwent();
	return count;
}
