// SPDX-License-Identifier: MIT
/* Replacing a file atomically. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/xattr.h>
#include <time.h>

#include "file/descriptor.h"
#include "file/failure.h"
#include "file/write/replace.h"

#define DRAFT_NAME ".pinbuf-%x-%x"
#define ABANDONED_SECONDS 3600
#define MAX_DRAFT_NAMES 100
#define ACL_ATTRIBUTE "system.posix_acl_access"

/* Finds the draft a name: that of a new file, or a link to the one that is open. Sets errno. */
static bool name_draft(struct pb_replacement *replacement, mode_t permissions)
{
	for (int attempt = 0; attempt < MAX_DRAFT_NAMES; attempt++) {
		struct timespec now;
		int result;

		clock_gettime(CLOCK_MONOTONIC, &now);
		snprintf(replacement->draft, sizeof(replacement->draft), DRAFT_NAME,
			 (unsigned int)gettid(), (unsigned int)(now.tv_nsec + attempt));
		if (replacement->fd >= 0) {
			result = linkat(AT_FDCWD, pb_fd_path(replacement->fd).text,
					replacement->entry.directory, replacement->draft,
					AT_SYMLINK_FOLLOW);
		} else {
			result = openat(replacement->entry.directory, replacement->draft,
					O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, permissions);
			replacement->fd = result;
		}
		if (result >= 0)
			return true;
		if (errno != EEXIST)
			break;
	}
	replacement->draft[0] = '\0';
	return false;
}

/* Sorts the refusals of a filesystem or a directory from the faults that any way would meet. */
static int fail_draft(struct pb_replacement *replacement, int code, const char *action)
{
	static const int refusals[] = { EACCES, EPERM, EROFS,  ENOSYS, EOPNOTSUPP,
					EBUSY,	EXDEV, EINVAL, EEXIST, ETXTBSY };

	for (size_t i = 0; i < ARRAY_SIZE(refusals); i++)
		replacement->refused |= code == refusals[i];
	return pb_fail_file(code, action, replacement->name);
}

/* As a container's single-file volume is. rename() would tell too, but after all the writing. */
static bool is_mount_point(const char *path)
{
#ifdef STATX_ATTR_MOUNT_ROOT
	struct statx file;

	if (!statx(AT_FDCWD, path, 0, 0, &file))
		return file.stx_attributes & STATX_ATTR_MOUNT_ROOT;
#endif
	return false;
}

static bool is_draft_name(const char *name)
{
	int length = 0;

	return sscanf(name, ".pinbuf-%*[0-9a-f]-%*[0-9a-f]%n", &length) >= 0 && length &&
	       !name[length];
}

/*
 * Removes this user's named drafts that kills have left in the directory. Their writers may be on
 * other machines, so only their age tells, by the filesystem's own clock.
 */
static void remove_abandoned_drafts(const struct pb_replacement *replacement)
{
	static _Atomic(uint64_t) last_swept; /* so that a run of saves lists a directory once */
	int directory = replacement->entry.directory, fd;
	struct stat ours, other;
	const struct dirent *entry;
	uint64_t mark;
	DIR *listing;

	if (fstat(replacement->fd, &ours) || fstat(directory, &other))
		return;
	mark = other.st_ino ^ (uint64_t)(ours.st_mtime / ABANDONED_SECONDS) << 32;
	if (atomic_exchange(&last_swept, mark) == mark)
		return;
	fd = openat(directory, ".", O_RDONLY | O_CLOEXEC);
	listing = fdopendir(fd);
	if (!listing) {
		pb_close(fd);
		return;
	}
	while ((entry = readdir(listing))) {
		if (is_draft_name(entry->d_name) &&
		    !fstatat(directory, entry->d_name, &other, AT_SYMLINK_NOFOLLOW) &&
		    other.st_uid == ours.st_uid &&
		    other.st_mtime < ours.st_mtime - ABANDONED_SECONDS)
			unlinkat(directory, entry->d_name, 0);
	}
	closedir(listing);
}

int pb_replacement_open_draft(struct pb_replacement *replacement)
{
	mode_t permissions = replacement->exists ? 0600 : replacement->permissions;

	if (replacement->exists && is_mount_point(replacement->path))
		return fail_draft(replacement, EBUSY, "replace");
	/* A draft without a name leaves nothing behind after a kill. It needs /proc to get one. */
	if (!access(pb_fd_path(replacement->entry.directory).text, F_OK))
		replacement->fd = openat(replacement->entry.directory, ".",
					 O_TMPFILE | O_WRONLY | O_CLOEXEC, permissions);
	if (replacement->fd >= 0)
		return 0;
	if (!name_draft(replacement, permissions))
		return fail_draft(replacement, errno, "make a new file in the directory of");
	remove_abandoned_drafts(replacement);
	return 0;
}

static void discard_draft(struct pb_replacement *replacement)
{
	if (replacement->fd >= 0)
		close(replacement->fd);
	if (replacement->draft[0])
		unlinkat(replacement->entry.directory, replacement->draft, 0);
	replacement->fd = -1;
	replacement->draft[0] = '\0';
}

int pb_replacement_open_in_place(struct pb_replacement *replacement)
{
	discard_draft(replacement);
	replacement->in_place = true;
	if (replacement->exists)
		replacement->fd = pb_open(replacement->path, O_WRONLY | O_TRUNC);
	else
		replacement->fd =
			openat(replacement->entry.directory, replacement->entry.name,
			       O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, replacement->permissions);
	if (replacement->fd < 0)
		return pb_fail_file(errno, "save to", replacement->name);
	if (!replacement->exists)
		memcpy(replacement->draft, replacement->entry.name, sizeof(replacement->draft));
	return 0;
}

static bool stop_at_once(const struct pb_entry *entry, void *context)
{
	return false;
}

/* The new file is no more open to others than the one that the link led to. */
static int aim_at_link(struct pb_replacement *replacement)
{
	if (replacement->exists)
		replacement->permissions &= replacement->old.st_mode | S_IRWXU;
	replacement->is_link = true;
	replacement->exists = false;
	pb_entry_close(&replacement->entry);
	if (!pb_entry_find(&replacement->entry, replacement->path, stop_at_once, NULL))
		return pb_fail_file(errno, "save to", replacement->name);
	return 0;
}

int pb_replacement_begin(struct pb_replacement *replacement, const char *path, const char *name,
			 const struct pinbuf_save_opts *opts)
{
	struct stat link = { 0 };
	int err;

	*replacement = (struct pb_replacement){
		.path = path,
		.name = name,
		.permissions = opts->permissions ?: DEFFILEMODE,
		.fd = -1,
		.entry.directory = -1,
	};
	replacement->exists = !stat(path, &replacement->old);
	if (!replacement->exists && errno != ENOENT)
		return pb_fail_file(errno, "save to", name);
	replacement->in_place = replacement->exists && !S_ISREG(replacement->old.st_mode);
	if (replacement->in_place)
		return 0;
	/* A link may lead into a directory that is gone, and can still be replaced. */
	err = pb_entry_find(&replacement->entry, path, NULL, NULL) ? 0 : errno;
	if (err && err != ENOENT)
		return pb_fail_file(err, "save to", name);
	/* Whoever holds the open file that it stands for would not see a new one. */
	replacement->in_place = replacement->entry.in_proc;
	if (!replacement->in_place && (opts->flags & PINBUF_FILE_REPLACE_LINK)) {
		if (lstat(path, &link) && errno != ENOENT)
			return pb_fail_file(errno, "save to", name);
		if (S_ISLNK(link.st_mode))
			return aim_at_link(replacement);
	}
	if (err)
		return pb_fail_file(err, "open the directory of", name);
	if (replacement->in_place || !replacement->exists)
		return 0;
	/* A rename would get around a read-only file. Old sandboxes answer any question with EPERM. */
	if (faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) && errno != EPERM)
		return pb_fail_file(errno, "save to", name);
	return 0;
}

/* Whether a call failed for want of room or a sound disk, not of support or permission. */
static bool is_fault(ssize_t result)
{
	return result < 0 &&
	       (errno == ENOMEM || errno == ENOSPC || errno == EDQUOT || errno == EIO);
}

/*
 * Security labels and capabilities describe the old contents, so they are not carried over.
 * False, with errno, after a fault.
 */
static bool copy_attributes(const struct pb_replacement *replacement)
{
	char *names = malloc(XATTR_LIST_MAX + XATTR_SIZE_MAX);
	ssize_t length = names ? listxattr(replacement->path, names, XATTR_LIST_MAX) : -1;
	/* The directory may have passed an ACL on to the draft. */
	bool failed = is_fault(length) || is_fault(fremovexattr(replacement->fd, ACL_ATTRIBUTE));

	for (ssize_t at = 0; !failed && at < length; at += (ssize_t)strlen(names + at) + 1) {
		char *name = names + at, *value = names + XATTR_LIST_MAX;
		ssize_t result;

		if (strncmp(name, "user.", strlen("user.")) != 0 &&
		    strcmp(name, ACL_ATTRIBUTE) != 0)
			continue;
		result = getxattr(replacement->path, name, value, XATTR_SIZE_MAX);
		if (result >= 0)
			result = fsetxattr(replacement->fd, name, value, (size_t)result, 0);
		failed = is_fault(result);
	}
	free(names);
	return !failed;
}

/* Some filesystems have no owners or modes. The draft then stays as private as it was made. */
static int inherit_access(const struct pb_replacement *replacement)
{
	const struct stat *old = &replacement->old;
	mode_t mode = old->st_mode & ACCESSPERMS;
	int result;

	/* Without its ACL, the mode would give the group all that the ACL's mask allowed anyone. */
	if (!copy_attributes(replacement))
		return pb_fail_file(errno, "keep the attributes of", replacement->name);
	result = fchown(replacement->fd, old->st_uid, old->st_gid);
	if (result && !is_fault(result))
		result = fchown(replacement->fd, (uid_t)-1, old->st_gid);
	/* What the old group was allowed must not go to another one. */
	if (result)
		mode = (mode & ~S_IRWXG) | (mode & S_IRWXO) << 3;
	if (is_fault(result) || is_fault(fchmod(replacement->fd, mode)))
		return pb_fail_file(errno, "keep the owner and mode of", replacement->name);
	return 0;
}

/* Pipes and some filesystems have nothing to sync. */
static int sync_file(const struct pb_replacement *replacement, int fd, const char *action)
{
	if (TEMP_FAILURE_RETRY(fsync(fd)) && errno != EINVAL && errno != ENOSYS &&
	    errno != EOPNOTSUPP)
		return pb_fail_file(errno, action, replacement->name);
	return 0;
}

static int sync_directory(const struct pb_replacement *replacement)
{
	int fd = openat(replacement->entry.directory, ".", O_RDONLY | O_CLOEXEC);
	int err;

	/* A directory that may only be written to. After a power cut, either file is whole. */
	if (fd < 0)
		return 0;
	err = sync_file(replacement, fd, "sync the directory of");
	close(fd);
	return err;
}

/* A filesystem that uploads a file when it is closed has no other moment to report a failure. */
static int close_file(struct pb_replacement *replacement)
{
	int result = close(replacement->fd);

	replacement->fd = -1;
	return result && errno != EINTR ? pb_fail_file(errno, "write", replacement->name) : 0;
}

int pb_replacement_commit(struct pb_replacement *replacement)
{
	bool is_draft = !replacement->in_place;
	int err = is_draft && replacement->exists ? inherit_access(replacement) : 0;

	if (!err)
		err = sync_file(replacement, replacement->fd, "write");
	if (!err && is_draft && !replacement->draft[0] && !name_draft(replacement, 0))
		err = fail_draft(replacement, errno, "replace");
	if (!err)
		err = close_file(replacement);
	if (err || !replacement->draft[0])
		return err;
	if (is_draft && renameat(replacement->entry.directory, replacement->draft,
				 replacement->entry.directory, replacement->entry.name))
		return fail_draft(replacement, errno, "replace");
	replacement->draft[0] = '\0';
	return sync_directory(replacement);
}

void pb_replacement_end(struct pb_replacement *replacement)
{
	int saved = errno;

	discard_draft(replacement);
	pb_entry_close(&replacement->entry);
	errno = saved;
}
