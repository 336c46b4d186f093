// SPDX-License-Identifier: MIT
/* Opening a file for loading, and finding out how large it really is. */
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/vfs.h>

#include <pinbuf/save.h>

#include "file/identity.h"
#include "file/source.h"

#define CONFIGFS_MAGIC 0x62656570

/* These make a file up as it is read, and give it a size of 0 or of one page. */
static bool is_synthetic(int fd)
{
	static const uint32_t types[] = { PROC_SUPER_MAGIC,   SYSFS_MAGIC,	  DEBUGFS_MAGIC,
					  TRACEFS_MAGIC,      SECURITYFS_MAGIC,	  CONFIGFS_MAGIC,
					  CGROUP_SUPER_MAGIC, CGROUP2_SUPER_MAGIC };
	struct statfs filesystem;

	if (fstatfs(fd, &filesystem))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		if ((uint32_t)filesystem.f_type == types[i])
			return true;
	}
	return false;
}

static bool has_size(int fd, const struct stat *stat)
{
	char byte;

	if (!S_ISREG(stat->st_mode))
		return S_ISBLK(stat->st_mode);
	if (!stat->st_blocks && is_synthetic(fd))
		return false;
	/* Any other filesystem, such as one in user space, can call a file empty that is not. */
	return stat->st_size || TEMP_FAILURE_RETRY(pread(fd, &byte, 1, 0)) <= 0;
}

static bool read_directly(struct pb_descriptor *descriptor)
{
	return !pb_has_cached_extents(descriptor->fd) && pb_descriptor_set_direct(descriptor, true);
}

/* The position is the caller's too if the device could not be opened again, so it is put back. */
static int measure_device(const struct pb_file *source, uint64_t *size)
{
	int fd = source->descriptor->fd;
	off_t position = lseek(fd, 0, SEEK_CUR);
	off_t end = lseek(fd, 0, SEEK_END);

	if (position < 0 || end < 0 || lseek(fd, position, SEEK_SET) < 0)
		return pb_fail_file(errno, "measure", source->name);
	*size = (uint64_t)end;
	return 0;
}

static int measure(const struct pb_file *source, const struct stat *stat, uint64_t *size)
{
	*size = (uint64_t)stat->st_size;
	return S_ISBLK(stat->st_mode) ? measure_device(source, size) : 0;
}

int pb_file_size_now(const struct pb_file *source, uint64_t *size)
{
	struct stat stat;

	if (fstat(source->descriptor->fd, &stat))
		return pb_fail_file(errno, "measure", source->name);
	return measure(source, &stat, size);
}

int pb_file_check_shrinkage(const struct pb_file *source, uint64_t end)
{
	uint64_t size = 0;
	int err = pb_file_size_now(source, &size);

	if (!err && size < end)
		return pb_fail(EIO,
			       "%s shrank from %" PRIu64 " to %" PRIu64
			       " bytes after it was opened; load it when nothing is changing it",
			       source->name, source->size, size);
	return err;
}

int pb_file_resolve(const struct pb_file *source, uint64_t file_size, uint64_t offset, size_t *size)
{
	if (offset > file_size)
		return pb_fail(ERANGE,
			       "offset %" PRIu64 " is past the end of %s, which has %" PRIu64
			       " bytes; ask for a range within it",
			       offset, source->name, file_size);
	if (*size == PINBUF_TO_END)
		*size = file_size - offset;
	if (*size > file_size - offset)
		return pb_fail(ERANGE,
			       "%zu bytes at offset %" PRIu64
			       " pass the end of %s, which has %" PRIu64
			       " bytes; ask for a range within it",
			       *size, offset, source->name, file_size);
	return 0;
}

static int open_path(struct pb_file *source, const char *path, int access, bool lasting)
{
	int fd;

	pinbuf_wait_for_saves(path);
	/* A FIFO is about to be refused in that case, so do not wait for its writer. */
	fd = pb_open(path, access | (lasting ? O_NONBLOCK : 0));
	/* Somebody holds a lease on a regular file, and that is worth the wait. */
	if (fd < 0 && errno == EWOULDBLOCK)
		fd = pb_open(path, access);
	if (fd < 0)
		return pb_fail_file(errno, "open", source->name);
	source->descriptor = pb_descriptor_new(fd, PB_DESCRIPTOR_OWN);
	return source->descriptor ? 0 : -ENOMEM;
}

/* Opening the file again must not give more than the caller's descriptor does. */
static int borrow(struct pb_file *source, int fd, int access)
{
	int flags = fcntl(fd, F_GETFL);

	if (flags < 0 || (flags & O_PATH) || (flags & O_ACCMODE) == O_WRONLY)
		return pb_fail_file(EBADF, "read", source->name);
	if (access == O_RDWR && (flags & O_ACCMODE) != O_RDWR)
		return pb_fail(EACCES, "%s is read-only; open the file O_RDWR for a shared map",
			       source->name);
	source->descriptor = pb_descriptor_new(fd, PB_DESCRIPTOR_BORROWED);
	return source->descriptor ? 0 : -ENOMEM;
}

static void swap_descriptor(struct pb_file *source, struct pb_descriptor *descriptor)
{
	pb_descriptor_put(source->descriptor);
	source->descriptor = descriptor;
}

/* Leaves the source with a descriptor that suits @purpose, as far as the file allows. */
static int adapt(struct pb_file *source, const struct stat *stat, int purpose, bool lasting)
{
	struct pb_descriptor *other = lasting ? pb_descriptor_find(stat, purpose) : NULL;
	bool direct = purpose & O_DIRECT;

	if (other) {
		swap_descriptor(source, other);
		return 0;
	}
	if (source->descriptor->tenure == PB_DESCRIPTOR_BORROWED &&
	    (lasting || direct || S_ISBLK(stat->st_mode))) {
		other = pb_descriptor_reopen(source->descriptor->fd, purpose & O_ACCMODE);
		if (!other)
			return pb_errno();
		swap_descriptor(source, other);
	}
	if (direct)
		read_directly(source->descriptor);
	if (lasting)
		pb_descriptor_share(source->descriptor, stat, purpose);
	return 0;
}

static int examine(struct pb_file *source, int purpose, bool lasting)
{
	struct stat stat;
	int err;

	if (pb_stat(source->descriptor->fd, &stat))
		return pb_fail_file(errno, "examine", source->name);
	if (S_ISDIR(stat.st_mode))
		return pb_fail_file(EISDIR, "load", source->name);
	source->device = stat.st_dev;
	source->inode = stat.st_ino;
	source->version = pb_version_of(&stat);
	source->sized = has_size(source->descriptor->fd, &stat);
	source->must_not_change &= source->sized && S_ISREG(stat.st_mode);
	if (source->must_not_change)
		pb_await_writer(source->descriptor->fd, &stat);
	if (!source->sized && lasting)
		return pb_fail(ESPIPE,
			       "%s is a pipe or another file of unknown size; load it in read mode",
			       source->name);
	if (!source->sized)
		return source->must_be_direct ? pb_fail_not_direct(source->name) : 0;
	err = adapt(source, &stat, purpose, lasting);
	if (err)
		return err;
	if (source->must_be_direct && !atomic_load(&source->descriptor->direct))
		return pb_fail_not_direct(source->name);
	return measure(source, &stat, &source->size);
}

void pb_file_open_bypass(struct pb_file *source)
{
	int fd = source->descriptor->fd;
	struct pb_descriptor *bypass;

	if (!source->sized || !source->size || atomic_load(&source->descriptor->direct))
		return;
	bypass = pb_descriptor_reopen(fd, O_RDONLY);
	if (!bypass || !read_directly(bypass)) {
		pb_descriptor_put(bypass);
		return;
	}
	source->bypass = bypass;
	pb_cache_probe_open(&source->probe, fd, source->size);
}

bool pb_file_reads_directly(const struct pb_file *source, uint64_t offset)
{
	if (!source->bypass)
		return atomic_load(&source->descriptor->direct);
	return atomic_load(&source->bypass->direct) &&
	       !pb_is_cached(&source->probe, pb_min(offset, source->size - 1));
}

int pb_file_check_version(const struct pb_file *source)
{
	struct stat stat;

	if (!source->must_not_change)
		return 0;
	if (pb_stat(source->descriptor->fd, &stat))
		return pb_fail_file(errno, "examine", source->name);
	return pb_version_of(&stat) == source->version ? 0 : pb_fail_changed(source);
}

void pb_file_close(struct pb_file *source)
{
	pb_read_ahead_close(&source->ahead);
	pb_cache_probe_close(&source->probe);
	pb_descriptor_put(source->bypass);
	pb_descriptor_put(source->descriptor);
	source->bypass = NULL;
	source->descriptor = NULL;
}

static void release(struct pb_ref *ref)
{
	struct pb_file *source = container_of(ref, struct pb_file, ref);

	pb_file_close(source);
	free(source->spool);
	free(source->name);
	free(source);
}

struct pb_file *pb_file_open(struct pb_origin origin, enum pinbuf_file_mode mode, uint64_t flags,
			     bool lasting)
{
	struct pb_file *source = pb_zalloc(sizeof(*source));
	int access = flags & PINBUF_FILE_MAP_SHARED ? O_RDWR : O_RDONLY;

	if (!source)
		return NULL;
	pb_ref_init(&source->ref, release);
	source->must_be_direct = flags & PINBUF_FILE_MUST_BE_DIRECT;
	source->must_not_change = !origin.by_fd && !(flags & PINBUF_FILE_MAY_CHANGE);
	source->name = pb_origin_name(origin);
	if (!source->name)
		goto put;
	if (origin.by_fd ? borrow(source, origin.fd, access) :
			   open_path(source, origin.path, access, lasting))
		goto put;
	if (examine(source, access | (mode == PINBUF_FILE_DIRECT ? O_DIRECT : 0), lasting))
		goto put;
	return source;

put:
	pb_file_put(source);
	return NULL;
}
