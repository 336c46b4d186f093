// SPDX-License-Identifier: MIT
/*
 * A promise is a record lock on as many bytes of /dev/pinbuf, which all can see and which ends with
 * its process. Each cgroup has a lane of offsets, where promises queue up end to end.
 */
#include <errno.h>
#include <fcntl.h>

#include "base/clock.h"
#include "region/fill/claim.h"
#include "region/fill/linger.h"
#include "region/fill/promise.h"

#define LANE ((off_t)1 << 40)
#define LANES (1 << 22)

/* Who takes longer than this over a promise may have been stopped. */
#define PATIENCE_NS_PER_BYTE 20
/* If the cgroup grew meanwhile, they may be merely slow, and are waited for again. */
#define LEAST_PROGRESS PB_MIB
#define MOST_WAITS 8

static int request(int device, int command, struct flock *range, short type, off_t from, off_t to)
{
	*range = (struct flock){ .l_type = type, .l_start = from, .l_len = to - from };
	return fcntl(device, command, range);
}

/* Where the last promise of others between @from and @to ends; @from if there is none. */
static off_t end_of_queue(int device, off_t from, off_t to)
{
	struct flock found;

	while (from < to && !request(device, F_OFD_GETLK, &found, F_WRLCK, from, to) &&
	       found.l_type != F_UNLCK)
		from = found.l_len && found.l_len < to - found.l_start ?
			       found.l_start + found.l_len :
			       to;
	return from;
}

/* Returns our place. No one is then behind us who could have missed our promise. */
static off_t join_queue(int device, off_t lane, off_t size)
{
	for (;;) {
		off_t place = end_of_queue(device, lane, lane + LANE);
		struct flock ours;

		if (size > lane + LANE - place)
			return place;
		if (request(device, F_OFD_SETLK, &ours, F_WRLCK, place, place + size)) {
			if (errno != EAGAIN)
				return place;
		} else if (end_of_queue(device, place, lane + LANE) == place) {
			return place;
		}
		pb_promise_end(device);
	}
}

static int64_t end_of_patience(uint64_t bytes)
{
	return pb_now_ns() + NS_PER_SECOND + (int64_t)bytes * PATIENCE_NS_PER_BYTE;
}

int pb_promise(int device, size_t size, bool *overtook)
{
	uint64_t group = pb_limited_group(size), spare_before = UINT64_MAX;
	off_t lane = (off_t)(group % LANES) * LANE, place;
	int64_t deadline = 0;
	struct pb_room room;

	if (!group)
		return 0;
	place = join_queue(device, lane, (off_t)size);
	for (int waits = 0;;) {
		uint64_t ahead = (uint64_t)(end_of_queue(device, lane, place) - lane);

		/* Part of what is ahead may be in the figures already: a reason only to wait. */
		room = pb_room(ahead + size, PB_ROOM_CGROUPS_ONLY);
		if (room.spare < size || room.spare >= ahead + size)
			break;
		if (pb_nap_before(deadline))
			continue;

		room = pb_room(ahead + size, PB_ROOM_CGROUPS_ONLY | PB_ROOM_NO_SWAP);
		*overtook = room.spare + LEAST_PROGRESS > spare_before || waits++ == MOST_WAITS;
		if (*overtook)
			break;
		spare_before = room.spare;
		deadline = end_of_patience(pb_min(ahead, room.limit));
	}
	return room.spare < size ? pb_room_fail(&room, size, 0) : 0;
}

/* Closing the device would do, but for a child that another thread has forked meanwhile. */
void pb_promise_end(int device)
{
	struct flock all;

	request(device, F_OFD_SETLK, &all, F_UNLCK, 0, 0);
}
