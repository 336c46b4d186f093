// SPDX-License-Identifier: MIT
/*
 * A promise is a record lock on as many bytes of /dev/pinbuf, which all can see and which ends with
 * its process. Each cgroup has a lane of offsets, where promises queue up end to end.
 */
#include <errno.h>
#include <fcntl.h>

#include "base/clock.h"
#include "region/claim.h"
#include "region/linger.h"
#include "region/promise.h"

#define LANE ((off_t)1 << 40)
#define LANES (1 << 22)

/* Who takes longer than this over a promise has been stopped, and is waited for no more. */
#define PATIENCE_NS_PER_BYTE 20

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

int pb_promise(int device, size_t size, bool *overtook)
{
	uint64_t group = pb_limited_group(size);
	off_t lane = (off_t)(group % LANES) * LANE, place;
	int64_t start = pb_now_ns();
	struct pb_room room;
	uint64_t ahead;

	if (!group)
		return 0;
	place = join_queue(device, lane, (off_t)size);
	/* What is ahead may be in the figures already, in part. That is a reason only to wait. */
	do {
		ahead = (uint64_t)(end_of_queue(device, lane, place) - lane);
		room = pb_room(ahead + size, PB_ROOM_CGROUPS_ONLY);
		if (room.spare < size)
			return pb_room_fail(&room, size, 0);
	} while (room.spare < ahead + size &&
		 pb_nap_before(start + NS_PER_SECOND +
			       (int64_t)(ahead < room.limit ? ahead : room.limit) *
				       PATIENCE_NS_PER_BYTE));

	*overtook = room.spare < ahead + size;
	if (*overtook)
		room = pb_room(size, PB_ROOM_CGROUPS_ONLY | PB_ROOM_NO_SWAP);
	return room.spare < size ? pb_room_fail(&room, size, 0) : 0;
}

/* Closing the device would do, but for a child that another thread has forked meanwhile. */
void pb_promise_end(int device)
{
	struct flock all;

	request(device, F_OFD_SETLK, &all, F_UNLCK, 0, 0);
}
