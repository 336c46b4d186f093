// SPDX-License-Identifier: MIT
/* Telling files, and the versions of a file, apart. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <time.h>

#include <linux/magic.h>

#include "base/sized.h"
#include "file/descriptor.h"
#include "file/failure.h"
#include "file/identity.h"

#ifndef STATX_BASIC_STATS
#include <linux/stat.h>
#endif

/* What older headers lack. Before Linux 6.8, the kernel gives a mount's reusable number. */
#define FORCE_SYNC 0x2000
#define MOUNT_ID (0x1000 | 0x4000)
#define UNIQUE_MOUNT_ID 0x4000
#define MOUNT_ID_WORD 18
#define FUSE_MAGIC 0x65735546
#define CIFS_MAGIC 0xff534d42
#define SMB2_MAGIC 0xfe534d42

/* One write moves 2 GiB at most. An older file is spared a system call. */
#define LONGEST_WRITE_SECONDS 3600

union status {
	struct statx of;
	uint64_t words[sizeof(struct statx) / sizeof(uint64_t)];
};

static int ask(int fd, unsigned int extras, union status *status, struct stat *stat)
{
	const struct statx *file = &status->of;

	if (syscall(SYS_statx, fd, "", AT_EMPTY_PATH | FORCE_SYNC, STATX_BASIC_STATS | extras,
		    status)) {
		/* Older sandboxes refuse the call. */
		*status = (union status){};
		return errno == EPERM || errno == ENOSYS ? fstat(fd, stat) : -1;
	}
	*stat = (struct stat){
		.st_dev = makedev(file->stx_dev_major, file->stx_dev_minor),
		.st_ino = file->stx_ino,
		.st_mode = file->stx_mode,
		.st_size = (off_t)file->stx_size,
		.st_blocks = (blkcnt_t)file->stx_blocks,
		.st_mtim = { file->stx_mtime.tv_sec, file->stx_mtime.tv_nsec },
		.st_ctim = { file->stx_ctime.tv_sec, file->stx_ctime.tv_nsec },
	};
	return 0;
}

int pb_stat(int fd, struct stat *stat)
{
	union status status;

	return ask(fd, 0, &status, stat);
}

/* Each step can be undone, so lists that differ in one place never give the same result. */
static uint64_t mix(uint64_t hash, uint64_t value)
{
	hash = (hash + value + 1) * 0x9e3779b97f4a7c15ULL;
	hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93ULL;
	return hash ^ hash >> 32;
}

static uint64_t mix_time(uint64_t hash, int64_t seconds, long nanoseconds)
{
	return mix(mix(hash, (uint64_t)seconds), (uint64_t)nanoseconds);
}

static uint64_t mix_text(uint64_t hash, const char *text, ssize_t length)
{
	for (ssize_t i = 0; i < length; i++)
		hash = mix(hash, (unsigned char)text[i]);
	return hash;
}

/* Not by the change time, which a new name, link, owner or mode moves too. */
uint64_t pb_version_of(const struct stat *stat)
{
	return mix_time(mix(0, (uint64_t)stat->st_size), stat->st_mtim.tv_sec,
			stat->st_mtim.tv_nsec);
}

/* Before Linux 6.13, a write leaves a file's time as it is until the clock has ticked. */
static bool write_could_hide(const struct stat *stat)
{
	struct utsname kernel;
	struct timespec now;

	return !clock_gettime(CLOCK_REALTIME_COARSE, &now) && now.tv_sec == stat->st_mtim.tv_sec &&
	       now.tv_nsec == stat->st_mtim.tv_nsec && !uname(&kernel) &&
	       strverscmp(kernel.release, "6.13") < 0;
}

void pb_await_writer(int fd, const struct stat *stat)
{
	if (!S_ISREG(stat->st_mode) || stat->st_mtim.tv_sec <= time(NULL) - LONGEST_WRITE_SECONDS)
		return;
	while (write_could_hide(stat))
		syscall(SYS_nanosleep, &(struct timespec){ .tv_nsec = 200000 }, NULL);
	/* This seek fails, and so moves nothing, but it first takes the lock that a writer holds. */
	lseek(fd, INT64_MAX, SEEK_DATA);
}

static uint64_t which_file(int fd, const struct statx *file, const struct stat *stat,
			   uint32_t filesystem)
{
	uint64_t device = mix(0, stat->st_dev), number = mix(device, stat->st_ino);
	char path[PATH_MAX];
	ssize_t length;

	switch (filesystem) {
	case FUSE_MAGIC:
	case CIFS_MAGIC:
	case SMB2_MAGIC:
		/* These may give a file a new number whenever the kernel has forgotten it. */
		length = readlink(pb_fd_path(fd).text, path, sizeof(path));
		return length < 0 ? number : mix_text(device, path, length);
	case OVERLAYFS_SUPER_MAGIC:
		/* A file is born again when it is copied up, as for a chmod. */
		return number;
	default:
		/* The number of a removed file soon goes to another. */
		return mix_time(number, file->stx_btime.tv_sec, file->stx_btime.tv_nsec);
	}
}

/* Where the numbers of mounts are reused, that of the disk's medium tells images apart. */
static uint64_t mix_mount(uint64_t hash, const union status *status)
{
	char text[64];
	int fd;

	hash = mix(hash, status->words[MOUNT_ID_WORD]);
	if (status->of.stx_mask & UNIQUE_MOUNT_ID)
		return hash;
	snprintf(text, sizeof(text), "/sys/dev/block/%u:%u/diskseq", status->of.stx_dev_major,
		 status->of.stx_dev_minor);
	fd = pb_open(text, O_RDONLY);
	if (fd < 0)
		return hash;
	hash = mix_text(hash, text, read(fd, text, sizeof(text)));
	pb_close(fd);
	return hash;
}

int pinbuf_identify(int fd, struct pinbuf_file_id *id)
{
	struct pinbuf_file_id ours = { 0 };
	struct statfs filesystem;
	union status status;
	struct stat stat;

	if (ask(fd, STATX_BTIME | MOUNT_ID, &status, &stat) || fstatfs(fd, &filesystem))
		return pb_fail_file(errno, "examine", "the descriptor");
	pb_await_writer(fd, &stat);
	ours.file = which_file(fd, &status.of, &stat, (uint32_t)filesystem.f_type);
	ours.version = pb_version_of(&stat);

	/* Each container of one image has an overlay, and so a device, of its own. */
	ours.key = filesystem.f_type == OVERLAYFS_SUPER_MAGIC ? stat.st_ino : ours.file;
	ours.key = mix_time(mix(ours.version, ours.key), stat.st_ctim.tv_sec, stat.st_ctim.tv_nsec);
	/* No program can set a change time. One in whole seconds may be an image's, and fixed. */
	if (!stat.st_ctim.tv_nsec)
		ours.key = mix_mount(ours.key, &status);
	return pb_sized_out(id, &ours, "pinbuf_file_id");
}
