// SPDX-License-Identifier: MIT
/* Open files, and the table through which any number of buffers get by with one. */
#include <fcntl.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/fork.h"
#include "base/lock.h"
#include "file/descriptor.h"

#define BUCKET_BITS 8

/* Guards the buckets, and the users of each descriptor. */
static struct pb_lock table_lock;
static struct pb_list buckets[1 << BUCKET_BITS];

PB_LOCK_OVER_FORK(PB_FORK_FILE, &table_lock);

int pb_open(const char *path, int flags)
{
	return (int)TEMP_FAILURE_RETRY(open(path, flags | O_CLOEXEC | O_NOCTTY));
}

struct pb_descriptor *pb_descriptor_new(int fd, enum pb_descriptor_tenure tenure)
{
	struct pb_descriptor *descriptor = pb_zalloc(sizeof(*descriptor));

	if (!descriptor) {
		if (tenure != PB_DESCRIPTOR_BORROWED)
			pb_close(fd);
		return NULL;
	}
	descriptor->fd = fd;
	descriptor->tenure = tenure;
	descriptor->users = 1;
	atomic_init(&descriptor->direct,
		    tenure != PB_DESCRIPTOR_OWN && (fcntl(fd, F_GETFL) & O_DIRECT));
	pb_list_init(&descriptor->link);
	return descriptor;
}

struct pb_descriptor *pb_descriptor_reopen(int fd, int flags)
{
	int ours = pb_open(pb_fd_path(fd).text, flags);

	if (ours >= 0)
		return pb_descriptor_new(ours, PB_DESCRIPTOR_OWN);
	ours = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (ours < 0)
		return pb_fail_null(errno, "cannot duplicate descriptor %d: %m; raise ulimit -n",
				    fd);
	return pb_descriptor_new(ours, PB_DESCRIPTOR_DUPLICATE);
}

/* ext4 takes O_DIRECT and then uses the cache, for a file with verity, encryption or a journal. */
static bool ignores_direct(int fd)
{
#ifdef STATX_DIOALIGN
	struct statx file;

	/* qemu-user passes the mask on, but clears the fields from the mount's number on. */
	if (!statx(fd, "", AT_EMPTY_PATH, STATX_DIOALIGN | STATX_MNT_ID, &file) && file.stx_mnt_id)
		return (file.stx_mask & STATX_DIOALIGN) && !file.stx_dio_offset_align;
#endif
	return false;
}

bool pb_descriptor_set_direct(struct pb_descriptor *descriptor, bool direct)
{
	if (atomic_load(&descriptor->direct) == direct)
		return true;
	if (descriptor->tenure != PB_DESCRIPTOR_OWN || (direct && ignores_direct(descriptor->fd)) ||
	    fcntl(descriptor->fd, F_SETFL, direct ? O_DIRECT : 0))
		return false;
	atomic_store(&descriptor->direct, direct);
	return true;
}

void pb_descriptor_refresh(struct pb_descriptor *descriptor)
{
	if (atomic_load(&descriptor->direct) && !(fcntl(descriptor->fd, F_GETFL) & O_DIRECT))
		atomic_store(&descriptor->direct, false);
}

bool pb_direct_was_refused(const struct pb_descriptor *descriptor, bool must_be_direct)
{
	/* It takes no device's memory, such as a mapped dma-buf. Only a buffered try can tell. */
	if (errno == EFAULT)
		return !must_be_direct && descriptor->tenure == PB_DESCRIPTOR_OWN;
	return errno == EINVAL;
}

static struct pb_list *bucket_of(const struct stat *stat)
{
	struct pb_list *bucket = &buckets[pb_hash(stat->st_ino, BUCKET_BITS)];

	if (!bucket->next)
		pb_list_init(bucket);
	return bucket;
}

void pb_descriptor_share(struct pb_descriptor *descriptor, const struct stat *stat, int purpose)
{
	descriptor->stat = *stat;
	descriptor->purpose = purpose;
	pb_lock(&table_lock);
	pb_list_add(&descriptor->link, bucket_of(stat));
	pb_unlock(&table_lock);
}

static bool same_inode(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/*
 * Asks the kernel again, since the program may have closed the descriptor behind our back. The
 * times tell files apart on network filesystems whose inode numbers repeat.
 */
static bool is_open_on(const struct pb_descriptor *descriptor, const struct stat *stat)
{
	struct stat now;

	return !fstat(descriptor->fd, &now) && same_inode(&now, stat) &&
	       now.st_ctim.tv_sec == stat->st_ctim.tv_sec &&
	       now.st_ctim.tv_nsec == stat->st_ctim.tv_nsec;
}

struct pb_descriptor *pb_descriptor_find(const struct stat *stat, int purpose)
{
	struct pb_descriptor *descriptor, *found = NULL;
	struct pb_list *bucket;

	pb_lock(&table_lock);
	bucket = bucket_of(stat);
	pb_list_for_each(descriptor, bucket, link) {
		if (descriptor->purpose == purpose && same_inode(&descriptor->stat, stat)) {
			descriptor->users++;
			found = descriptor;
			break;
		}
	}
	pb_unlock(&table_lock);
	if (!found || is_open_on(found, stat))
		return found;
	pb_descriptor_put(found);
	return NULL;
}

void pb_descriptor_put(struct pb_descriptor *descriptor)
{
	int saved = errno;
	bool last;

	if (!descriptor)
		return;
	pb_lock(&table_lock);
	last = !--descriptor->users;
	if (last)
		pb_list_del(&descriptor->link);
	pb_unlock(&table_lock);
	if (last) {
		if (descriptor->tenure != PB_DESCRIPTOR_BORROWED)
			pb_close(descriptor->fd);
		free(descriptor);
	}
	errno = saved;
}
