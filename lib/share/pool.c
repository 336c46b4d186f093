// SPDX-License-Identifier: MIT
/* Handles of slot pools: making, opening, describing and closing them. */
#include <stdlib.h>

#include "base/error.h"
#include "base/sized.h"
#include "share/descriptor.h"
#include "share/slots.h"

static struct pb_trailer *trailer_of(const struct pb_region *region)
{
	return (struct pb_trailer *)(region->base + region->size) - 1;
}

/* @whole is the buffer of all of a region. The handle takes a reference of its own. */
static struct pinbuf_slots *new_handle(struct pinbuf *whole, const struct pb_layout *layout)
{
	struct pinbuf_slots *pool = pb_zalloc(sizeof(*pool) + layout->count);

	if (!pool)
		return NULL;
	pool->region = pb_region_under(whole);
	pool->layout = *layout;
	pool->words = (_Atomic(uint64_t) *)(pool->region->base + layout->words_offset);
	pool->bell = &trailer_of(pool->region)->bell;
	pool->buf = pinbuf_slice(whole, 0, (size_t)layout->stride * layout->count);
	if (pool->buf && pb_member_join(&pool->member, pool->region)) {
		pb_slots_watch(pool, true);
		return pool;
	}
	pinbuf_unref(pool->buf);
	free(pool);
	return NULL;
}

static void format(struct pinbuf_slots *pool)
{
	pool->layout.id = pb_random();
	pool->layout.maker = pb_member_number(&pool->member);
	/* Offers are counted from a random number, so that one pool's tickets fail in another. */
	for (size_t slot = 0; slot < pool->layout.count; slot++)
		pb_store(&pool->words[slot], pb_slot_held_by(pool->layout.id << 32, 0));
	trailer_of(pool->region)->layout = pool->layout;
}

struct pinbuf_slots *pinbuf_slots_new(size_t slot_size, size_t count,
				      const struct pinbuf_region_opts *opts)
{
	struct pinbuf_region_opts ours;
	struct pb_region_style style;
	struct pinbuf_slots *pool;
	struct pb_layout layout;
	struct pinbuf *whole;
	size_t size;

	if (pb_sized_in(&ours, opts, "pinbuf_region_opts") ||
	    pb_layout_plan(&layout, slot_size, count, ours.alignment, &size))
		return NULL;
	if (ours.flags & PINBUF_REGION_RING)
		return pb_fail_null(EINVAL, "a pool cannot be a ring; drop PINBUF_REGION_RING");
	ours.struct_size = sizeof(ours);
	ours.flags |= PINBUF_REGION_SHAREABLE;
	if (!ours.name)
		ours.name = "slots";
	style = (struct pb_region_style){ .flags = ours.flags };

	whole = pinbuf_new_region(pb_region_round(&style, size), &ours);
	pool = whole ? new_handle(whole, &layout) : NULL;
	pinbuf_unref(whole);
	if (pool)
		format(pool);
	return pool;
}

/* A handle needs the descriptor, to tell the living from the dead. */
static int open_opts_in(struct pinbuf_receive_opts *ours, const struct pinbuf_receive_opts *opts)
{
	int err = pb_receive_opts_in(ours, opts);

	ours->struct_size = sizeof(*ours);
	ours->flags |= PINBUF_REGION_SHAREABLE;
	if (!err && (ours->flags & (PINBUF_REGION_RING | PINBUF_RECEIVE_COPY_ON_WRITE)))
		return pb_fail(EINVAL, "a pool cannot be a ring, or copy-on-write; drop that flag");
	return err;
}

/* Takes over @whole, which may be NULL after a failure. */
static struct pinbuf_slots *open_buffer(struct pinbuf *whole)
{
	struct pinbuf_slots *pool = NULL;
	struct pb_layout layout;

	if (!whole)
		return NULL;
	if (pinbuf_is_read_only(whole))
		pb_set_error(
			EACCES,
			"the pool's region is read-only; share it with pinbuf_slots_fd() alone");
	else if (pinbuf_size(whole) != pb_region_under(whole)->size)
		pb_set_error(EBADMSG, "a buffer came, not a pool; send with pinbuf_slots_send()");
	else if (!pb_layout_read(&layout, pinbuf_data(whole), pinbuf_size(whole)))
		pool = new_handle(whole, &layout);
	pinbuf_unref(whole);
	return pool;
}

struct pinbuf_slots *pinbuf_slots_open(int fd, const struct pinbuf_receive_opts *opts)
{
	struct pinbuf_receive_opts ours;
	struct pb_import import;

	if (open_opts_in(&ours, opts) || pb_import_inspect(&import, fd))
		return NULL;
	return open_buffer(pb_buffer_import(&import, 0, import.size, &ours));
}

struct pinbuf_slots *pinbuf_slots_receive(int socket, const struct pinbuf_receive_opts *opts)
{
	struct pinbuf_receive_opts ours;

	return open_opts_in(&ours, opts) ? NULL : open_buffer(pinbuf_receive(socket, NULL, &ours));
}

int pinbuf_slots_fd(struct pinbuf_slots *pool)
{
	return pb_slots_check(pool) ? pb_errno() : pinbuf_share_fd(pool->buf, 0, NULL);
}

int pinbuf_slots_send(int socket, struct pinbuf_slots *pool)
{
	if (pb_slots_check(pool))
		return pb_errno();
	return pinbuf_send(socket, pinbuf_parent(pool->buf), NULL);
}

void pinbuf_slots_close(struct pinbuf_slots *pool)
{
	if (!pool)
		return;
	pb_slots_watch(pool, false);
	pb_slots_let_go(pool);
	pb_member_leave(&pool->member);
	pinbuf_unref(pool->buf);
	free(pool);
}

void *pinbuf_slots_data(struct pinbuf_slots *pool, int slot)
{
	if (pb_slots_check_slot(pool, slot))
		return NULL;
	return pool->region->base + (size_t)pool->layout.stride * (size_t)slot;
}

struct pinbuf *pinbuf_slots_buffer(struct pinbuf_slots *pool)
{
	return pb_slots_check(pool) ? NULL : pool->buf;
}

int pinbuf_get_slots_info(struct pinbuf_slots *pool, struct pinbuf_slots_info *info)
{
	struct pinbuf_slots_info ours;
	uint32_t self;

	if (pb_slots_check(pool))
		return pb_errno();
	self = pb_member_number(&pool->member);
	ours = (struct pinbuf_slots_info){
		.id = pool->layout.id,
		.slot_size = (size_t)pool->layout.slot_size,
		.stride = (size_t)pool->layout.stride,
		.count = pool->layout.count,
	};
	for (size_t slot = 0; slot < ours.count; slot++) {
		uint64_t word = pb_load(&pool->words[slot]);

		if (!pb_slot_member(word))
			ours.free++;
		else if (pb_slot_is_offered(word))
			ours.offered++;
		else if (pb_slot_member(word) == self)
			ours.held++;
	}
	return pb_sized_out(info, &ours, "pinbuf_slots_info");
}
