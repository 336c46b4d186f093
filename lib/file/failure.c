// SPDX-License-Identifier: MIT
/* The words for what goes wrong with files. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "file/failure.h"

char *pb_origin_name(struct pb_origin origin)
{
	char *name;

	if (!origin.by_fd && !origin.path) {
		(void)pb_fail_no_path();
		return NULL;
	}
	name = pb_zalloc(sizeof("descriptor -2147483648") +
			 (origin.by_fd ? 0 : strlen(origin.path)));
	if (name && origin.by_fd)
		sprintf(name, "descriptor %d", origin.fd);
	else if (name)
		stpcpy(stpcpy(stpcpy(name, "\""), origin.path), "\"");
	return name;
}

char *pb_absolute_path(const char *path)
{
	char *directory = NULL, *absolute;
	int length;

	if (!path) {
		(void)pb_fail_no_path();
		return NULL;
	}
	if (*path && *path != '/') {
		directory = getcwd(NULL, 0);
		if (!directory) {
			pb_set_file_error(errno, "find", "the working directory");
			return NULL;
		}
	}
	length = asprintf(&absolute, "%s%s%s", directory ?: "", directory ? "/" : "", path);
	free(directory);
	if (length < 0) {
		(void)pb_fail_metadata();
		return NULL;
	}
	return absolute;
}

static const char *remedy_for(int code)
{
	switch (code) {
	case ENOENT:
	case ENOTDIR:
	case ELOOP:
	case ENAMETOOLONG:
		return "check the path";
	case EISDIR:
		return "name a file";
	case EACCES:
	case EPERM:
		return "check the permissions";
	case EROFS:
		return "use a writable filesystem";
	case EMFILE:
	case ENFILE:
		return "close some files, or raise ulimit -n";
	case EBADF:
		return "pass a descriptor that is open for that";
	case ENOSPC:
	case EDQUOT:
		return "free some space";
	case EFBIG:
		return "raise ulimit -f, or use a filesystem that takes larger files";
	case EFAULT:
		return "check the address and size of the memory, which for O_DIRECT is no device's";
	case ENOMEM:
		return "free some memory";
	case EPIPE:
		return "keep its reader running";
	case ESPIPE:
		return "it has no offsets, so pass PINBUF_AT_POSITION";
	default:
		return "check the file and its device";
	}
}

void pb_set_file_error(int code, const char *action, const char *name)
{
	pb_set_error(code, "cannot %s %s: %m; %s", action, name, remedy_for(code));
}
