// SPDX-License-Identifier: MIT
/* Following symbolic links one at a time. realpath() fails at one whose file is yet to be made. */
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>

#include "base/error.h"
#include "file/entry.h"

#define MAX_LINKS 40

static bool fail(int code)
{
	errno = code;
	return false;
}

/* Moves on to the entry that @path names, which is relative to the directory so far. */
static bool enter(struct pb_entry *entry, char *path)
{
	char *slash = strrchr(path, '/');
	const char *name = slash ? slash + 1 : path;
	struct statfs filesystem;
	int directory;

	if (!*name || strlen(name) > NAME_MAX)
		return fail(*name ? ENAMETOOLONG : ENOENT);
	memcpy(entry->name, name, strlen(name) + 1);
	if (slash)
		slash[1] = '\0';
	directory = openat(entry->directory, slash ? path : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (directory < 0)
		return false;
	pb_entry_close(entry);
	entry->directory = directory;
	entry->in_proc = !fstatfs(directory, &filesystem) && filesystem.f_type == PROC_SUPER_MAGIC;
	return true;
}

bool pb_entry_find(struct pb_entry *entry, const char *path, pb_entry_fn go_on, void *context)
{
	char next[PATH_MAX];

	*entry = (struct pb_entry){ .directory = AT_FDCWD };
	if (strlen(path) >= sizeof(next))
		return fail(ENAMETOOLONG);
	memcpy(next, path, strlen(path) + 1);
	for (int links = 0; links <= MAX_LINKS; links++) {
		ssize_t length;

		if (!enter(entry, next))
			return false;
		if ((go_on && !go_on(entry, context)) || entry->in_proc)
			return true;
		length = readlinkat(entry->directory, entry->name, next, sizeof(next) - 1);
		if (length < 0)
			return errno == EINVAL || errno == ENOENT;
		next[length] = '\0';
	}
	return fail(ELOOP);
}

void pb_entry_close(struct pb_entry *entry)
{
	if (entry->directory >= 0)
		pb_close(entry->directory);
	entry->directory = -1;
}
