// SPDX-License-Identifier: MIT
/*
 * Members: who uses a pool, and whether they still live.
 *
 * A member picks a number, and locks the byte at that offset of the region's file through an open
 * file of its own. Only a mapping, its lifeline, holds that file. So the kernel drops the lock just
 * when the address space goes, by death or by exec. A child does not inherit it, closing
 * descriptors does not end it, and no process ID is involved that could be reused or foreign.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/fork.h"
#include "base/lock.h"
#include "region/import.h"
#include "share/member.h"

#define JOIN_TRIES 16

/* Orders joins, and keeps fork() from copying a lifeline that is half made. */
static struct pb_lock lock;
PB_LOCK_OVER_FORK(PB_FORK_SHARE, &lock);

uint64_t pb_random(void)
{
	struct timespec now;
	uint64_t bits;

	if (getrandom(&bits, sizeof(bits), GRND_NONBLOCK) == sizeof(bits))
		return bits;
	clock_gettime(CLOCK_REALTIME, &now);
	return ((uint64_t)getpid() << 40) + (uint64_t)now.tv_sec * NS_PER_SECOND +
	       (uint64_t)now.tv_nsec;
}

static struct flock byte_of(uint32_t number, short type)
{
	return (struct flock){
		.l_type = type, .l_whence = SEEK_SET, .l_start = number, .l_len = 1
	};
}

/* A lock through @fd's own open file does not count. */
static int is_locked(int fd, uint32_t number)
{
	struct flock probe = byte_of(number, F_WRLCK);

	return fcntl(fd, F_OFD_GETLK, &probe) ? pb_errno() : probe.l_type != F_UNLCK;
}

int pb_member_lives(const struct pb_region *region, uint32_t number)
{
	return is_locked(region->fd, number);
}

/* Read locks do not exclude each other: of two that pick one number, at least one sees the other. */
static uint32_t lock_a_number(int fd)
{
	for (int i = 0; i < JOIN_TRIES; i++) {
		uint32_t number = (uint32_t)pb_random();
		struct flock byte = byte_of(number, F_RDLCK);

		if (fcntl(fd, F_OFD_SETLK, &byte))
			continue;
		if (number && !is_locked(fd, number))
			return number;
		byte.l_type = F_UNLCK;
		fcntl(fd, F_OFD_SETLK, &byte);
	}
	pb_set_error(
		ENOLCK,
		"cannot lock a byte of the pool's file; let no process lock the descriptor with fcntl()");
	return 0;
}

static void *map_lifeline(int fd)
{
	void *lifeline = mmap(NULL, pb_page_size(), PROT_NONE, MAP_SHARED, fd, 0);

	if (lifeline != MAP_FAILED && !madvise(lifeline, pb_page_size(), MADV_DONTFORK))
		return lifeline;
	if (lifeline != MAP_FAILED)
		munmap(lifeline, pb_page_size());
	return pb_fail_null(errno, "cannot map a page to join a pool: %m; raise vm.max_map_count");
}

static uint32_t join(struct pb_member *member, const struct pb_region *region)
{
	int fd = pb_region_reopen(region);
	uint32_t number;

	if (fd < 0)
		return 0;
	number = lock_a_number(fd);
	member->lifeline = number ? map_lifeline(fd) : NULL;
	pb_close(fd);
	if (!member->lifeline)
		return 0;
	pb_publish(&member->stamp, (uint64_t)pb_lock_mark << 32 | number);
	return number;
}

uint32_t pb_member_number(const struct pb_member *member)
{
	uint64_t stamp = pb_acquire(&member->stamp);

	return stamp >> 32 == pb_lock_mark ? (uint32_t)stamp : 0;
}

uint32_t pb_member_join(struct pb_member *member, const struct pb_region *region)
{
	uint32_t number = pb_member_number(member);

	if (likely(number))
		return number;
	pb_lock(&lock);
	number = pb_member_number(member);
	if (!number)
		number = join(member, region);
	pb_unlock(&lock);
	return number;
}

void pb_member_leave(struct pb_member *member)
{
	if (pb_member_number(member))
		munmap(member->lifeline, pb_page_size());
}
