// SPDX-License-Identifier: MIT
/*
 * Members: who uses a pool, and whether they still live.
 *
 * A member picks a number, and has a lifeline on the byte at that offset of the region's file,
 * which a child does not inherit.
 */
#include <sys/mman.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/fork.h"
#include "base/lifeline.h"
#include "base/lock.h"
#include "region/import.h"
#include "share/layout.h"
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

int pb_member_lives(const struct pb_region *region, uint32_t number)
{
	return pb_lifeline_probe(region->fd, number, 1);
}

/* Read locks do not exclude each other: of two that pick one number, at least one sees the other. */
static uint32_t lock_a_number(int fd)
{
	for (int i = 0; i < JOIN_TRIES; i++) {
		uint32_t number = 1 + (uint32_t)(pb_random() % (PB_FIRST_HEIR - 1));

		if (pb_lifeline_lock(fd, number, 1, true) && !pb_lifeline_probe(fd, number, 1))
			return number;
		pb_lifeline_lock(fd, number, 1, false);
	}
	pb_set_error(
		ENOLCK,
		"cannot lock a byte of the pool's file; let no process lock the descriptor with fcntl()");
	return 0;
}

static void *map_lifeline(int fd)
{
	void *lifeline = pb_lifeline_map(fd);

	if (lifeline && !madvise(lifeline, pb_page_size(), MADV_DONTFORK))
		return lifeline;
	if (lifeline)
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
