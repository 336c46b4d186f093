// SPDX-License-Identifier: MIT
/* Finding the folders of the cgroups that this thread is in. */
#include <stdio.h>
#include <string.h>

#include "base/cgroup.h"

/* Each line is "NUMBER:CONTROLLER,CONTROLLER:PATH". Version 2's names no controller. */
static const char *find_path(const char *line, const char *controller, size_t length)
{
	for (; line && (line = strchr(line, ':')); line = strchr(line, '\n')) {
		const char *end = strchr(line + 1, ':');

		for (; end && line < end; line += 1 + strcspn(line + 1, ",:"))
			if (strcspn(line + 1, ",:") == length &&
			    !strncmp(line + 1, controller, length))
				return end + 1;
	}
	return NULL;
}

bool pb_cgroup_first(struct pb_cgroup *group, const char *prefix)
{
	const char *lines = pb_read_figures(group->text, "/proc/thread-self/cgroup");
	size_t named = strcspn(prefix, "."), length;
	const char *path = find_path(lines, prefix, named);

	group->prefix = prefix;
	group->version_1 = path;
	path = path ?: find_path(lines, "", 0);
	if (!path)
		return false;
	length = strncmp(path, "/\n", 2) ? strcspn(path, "\n") : 0;
	snprintf(group->folder, sizeof(group->folder), "/sys/fs/cgroup%s%.*s",
		 group->version_1 ? "/" : "", group->version_1 ? (int)named : 0, prefix);
	group->mount_length = strlen(group->folder);
	snprintf(group->folder + group->mount_length, sizeof(group->folder) - group->mount_length,
		 "%.*s", (int)length, path);
	return true;
}

bool pb_cgroup_next(struct pb_cgroup *group)
{
	char *slash = strrchr(group->folder + group->mount_length, '/');

	if (slash)
		*slash = '\0';
	return slash;
}

const char *pb_cgroup_read(struct pb_cgroup *group, const char *file)
{
	return pb_read_figures(group->text, "%s/%s.%s", group->folder, group->prefix, file);
}

/* Version 1 writes a huge number for no limit, or -1. */
uint64_t pb_cgroup_limit(struct pb_cgroup *group, const char *file)
{
	uint64_t limit = pb_figure(pb_cgroup_read(group, file), "", PB_NO_LIMIT);

	return limit >> 62 ? PB_NO_LIMIT : limit;
}
