// SPDX-License-Identifier: MIT
/* What the regions add up to, for each user and against the module's own figures. */
#include "../array.h"
#include "list.h"
#include "../procfs.h"

/* From sysfs, so that a user who may not open the device sees the caps too. */
static void read_module(struct totals *totals)
{
	totals->has_module =
		read_number(AT_FDCWD, MODULE_COUNTERS "total_bytes", "", &totals->total) &&
		read_number(AT_FDCWD, MODULE_PARAMETERS "max_total_bytes", "",
			    &totals->total_limit) &&
		read_number(AT_FDCWD, MODULE_PARAMETERS "max_user_bytes", "", &totals->user_limit);
	if (totals->user_limit > totals->total_limit)
		totals->user_limit = totals->total_limit;
}

static struct user *user_of(struct totals *totals, uid_t uid)
{
	for (size_t i = 0; i < totals->user_count; i++)
		if (totals->users[i].uid == uid)
			return &totals->users[i];
	totals->users = grow_array(totals->users, totals->user_count, sizeof(*totals->users));
	totals->users[totals->user_count] = (struct user){ .uid = uid };
	return &totals->users[totals->user_count++];
}

void add_up(const struct holdings *distinct, struct totals *totals)
{
	uint64_t listed;

	*totals = (struct totals){ 0 };
	for (size_t i = 0; i < distinct->count; i++) {
		const struct holding *holding = &distinct->items[i];

		totals->bytes += holding->size;
		if (holding->backend == PINBUF_BACKEND_DEVICE)
			user_of(totals, holding->charged)->bytes += holding->size;
		else
			totals->fallback_bytes += holding->size;
	}
	read_module(totals);
	listed = totals->bytes - totals->fallback_bytes;
	totals->unlisted = totals->total > listed ? totals->total - listed : 0;
}
