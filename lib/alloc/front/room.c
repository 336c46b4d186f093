// SPDX-License-Identifier: MIT
/* The room that is left, with the one limit that lib/region does not know. */
#include "alloc/front/front.h"
#include "base/settings.h"
#include "base/sized.h"

int pinbuf_get_room(struct pinbuf_room *room)
{
	struct pinbuf_settings settings;
	struct pinbuf_room ours = { 0 };
	int err = pb_settings(&settings) ?: pb_region_room(&ours);
	uint64_t own;

	if (err)
		return err;
	pb_alloc_lock();
	own = pb_room_under(&pb_holdings, settings.limit);
	pb_alloc_unlock();
	if (settings.limit != PINBUF_UNLIMITED && own < ours.bytes) {
		ours.bytes = own / pb_page_size() * pb_page_size();
		ours.limited_by = "PINBUF_LIMIT";
	}
	return pb_sized_out(room, &ours, "pinbuf_room");
}
