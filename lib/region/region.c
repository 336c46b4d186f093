// SPDX-License-Identifier: MIT
/* The life of a region, whichever back end made it. */
#include <stdlib.h>
#include <sys/mman.h>

#include "base/addresses.h"
#include "base/error.h"
#include "base/fork.h"
#include "base/sized.h"
#include "region/backend/backend.h"
#include "region/backend/hold.h"
#include "region/fill/fill.h"

#define MOST_TRIES 8

#define KNOWN_FLAGS                                                                \
	(PINBUF_REGION_NO_INHERIT | PINBUF_REGION_SHAREABLE | PINBUF_REGION_HUGE | \
	 PINBUF_REGION_NO_DUMP | PINBUF_REGION_RING | PB_REGION_PHYSICAL_FLAGS |   \
	 PB_REGION_NODE_FLAGS | PB_REGION_LAX_FLAGS)

int pb_region_style_init(struct pb_region_style *style, enum pinbuf_memory memory,
			 unsigned int flags, uint64_t node, const char *name)
{
	if (memory != PINBUF_MEMORY_SHARED && memory != PINBUF_MEMORY_PRIVATE)
		return pb_fail(EINVAL, "memory %d is unknown; pass an enum pinbuf_memory",
			       (int)memory);
	if (flags & ~KNOWN_FLAGS)
		return pb_fail(EINVAL, "flags %#x are unknown; use enum pinbuf_region_flags",
			       flags & ~KNOWN_FLAGS);
	if ((flags & PB_REGION_NODE_FLAGS) == PB_REGION_NODE_FLAGS ||
	    (node && !(flags & PB_REGION_NODE_FLAGS)))
		return pb_fail(
			EINVAL,
			"a node takes exactly one flag; set PINBUF_REGION_NODE_PREFERRED or PINBUF_REGION_NODE_STRICT");
	if (node >= PB_MAX_NODES)
		return pb_node_fail(node);
	if (memory == PINBUF_MEMORY_PRIVATE &&
	    (flags & (PINBUF_REGION_SHAREABLE | PINBUF_REGION_RING | PB_REGION_PHYSICAL_FLAGS)))
		return pb_fail(
			EINVAL,
			"private memory cannot be shareable, a ring, contiguous or below 4 GiB; use PINBUF_MEMORY_SHARED");
	if ((flags & PINBUF_REGION_HUGETLB) &&
	    (flags & (PINBUF_REGION_SHAREABLE | PINBUF_REGION_BELOW_4G)))
		return pb_fail(EINVAL,
			       "a hugetlb page cannot be shareable or below 4 GiB; drop a flag");
	if ((flags & PINBUF_REGION_NO_PIN) && (flags & PB_REGION_PHYSICAL_FLAGS))
		return pb_fail(EINVAL,
			       "pages that are not pinned have no fixed place; drop a flag");

	style->memory = memory;
	style->flags = flags;
	style->node = (unsigned int)node;
	pb_copy_name(style->name, name ? name : "");
	return 0;
}

size_t pb_region_round(const struct pb_region_style *style, size_t size)
{
	size_t page = style->flags & PINBUF_REGION_HUGE ? pb_huge_size() : pb_page_size();
	size_t whole = style->flags & PINBUF_REGION_HUGETLB ? pb_hugetlb_size(size) : 0;

	return whole ?: pb_align_up(size, page);
}

static void close_descriptor(struct pb_region *region)
{
	if (region->fd >= 0)
		pb_close(region->fd);
	region->fd = -1;
}

static void release_memory(struct pb_region *region)
{
	pb_uring_unpin(&region->backing);
	pb_anchor_drop(region->backing.anchor);
	if (region->base)
		munmap(region->base, region->size);
	close_descriptor(region);
}

struct pb_region *pb_region_finish(struct pb_region *region, int err)
{
	region->size *= pb_mapping_count(region->style.flags);
	if (err) {
		release_memory(region);
		free(region);
		errno = -err;
		return NULL;
	}
	/* The pages of a ring are there and held, so this only spares its user some faults. */
	if (region->style.flags & PINBUF_REGION_RING)
		madvise(region->base, region->size, MADV_POPULATE_READ);
	if (!(region->style.flags & PINBUF_REGION_SHAREABLE))
		close_descriptor(region);
	pb_backing_lock();
	pb_backing_add(&region->backing, region->base, region->size);
	pb_backing_unlock();
	return region;
}

static int make(struct pb_region *region, const struct pb_choice *choice,
		const struct pb_region_request *request)
{
	*region = (struct pb_region){
		.size = request->size / pb_mapping_count(request->style->flags),
		.style = *request->style,
		.backend = choice->backend->id,
		.fd = -1,
		.stopgap = choice->stopgap,
	};
	return choice->backend->create(choice, request, region);
}

struct pb_region *pb_region_create(const struct pb_region_request *request)
{
	unsigned int waiver = request->hook_pins ? PINBUF_REGION_BEST_EFFORT : 0;
	struct pb_choice choice;
	struct pb_region *region;
	int err;

	if (pb_choose(&choice, request->style->flags | waiver))
		return NULL;
	region = pb_zalloc(sizeof(*region));
	err = region ? make(region, &choice, request) : -ENOMEM;
	/* Racers may all be refused together. The last to let go then finds the room free. */
	for (int tries = 1; err && region && region->outrun && tries < MOST_TRIES; tries++) {
		region->size = request->size;
		release_memory(region);
		err = make(region, &choice, request);
	}
	pb_choice_end(&choice);
	return region ? pb_region_finish(region, err) : NULL;
}

int pb_region_room(struct pinbuf_room *info)
{
	struct pb_choice choice;
	struct pb_room room;
	int err = pb_choose(&choice, 0);

	if (err)
		return err;
	room = pb_room(PB_NO_LIMIT, NULL);
	info->memory_bytes = room.spare;
	if (room.kind)
		room.spare = pb_largest_claim(&room);
	choice.backend->narrow(&choice, &room);
	pb_choice_end(&choice);

	info->bytes = room.spare;
	info->limited_by = pb_limit_name(room.kind);
	info->cgroup_limit = room.cgroup_limit;
	return 0;
}

void pb_region_destroy(struct pb_region *region)
{
	/* The struct must outlast its removal, which must come before the addresses are free. */
	unsigned int ticket = pb_grace_enter();

	pb_backing_lock();
	pb_backing_remove(&region->backing);
	pb_backing_unlock();
	release_memory(region);
	pb_grace_leave(ticket);
}

void pb_region_set_hook_pinned(struct pb_region *region, bool pinned)
{
	struct pb_backing *backing = &region->backing;

	pb_backing_lock();
	if (!pinned && pb_own_guarantee(backing) == PINBUF_PAGEABLE)
		backing->mlocked = !pb_mlock(region->base, region->size);
	pb_store(&backing->guarantee, pinned ? PINBUF_PINNED : pb_own_guarantee(backing));
	pb_backing_unlock();
}

void pb_region_describe(const struct pb_region *region, struct pinbuf_region_info *info)
{
	*info = (struct pinbuf_region_info){
		.struct_size = sizeof(*info),
		.base = region->base,
		.size = region->size,
		.guarantee = pb_region_guarantee(region),
		.backend = region->backend,
		.memory = region->style.memory,
		.flags = region->style.flags,
	};
}

static int take_region(struct pb_backing *backing, void *found)
{
	struct pb_region *region = container_of(backing, struct pb_region, backing);

	if (backing->type != PB_BACKING_REGION || region->absent)
		return 0;
	*(struct pb_region **)found = region;
	return 1;
}

struct pb_region *pb_region_find(const void *ptr)
{
	struct pb_region *region = NULL;

	pb_backings_visit((uintptr_t)ptr, (uintptr_t)ptr + 1, take_region, &region);
	return region;
}

int pinbuf_region_of(const void *ptr, struct pinbuf_region_info *info)
{
	unsigned int ticket = pb_grace_enter();
	struct pb_region *region = pb_region_find(ptr);
	struct pinbuf_region_info ours;

	if (region)
		pb_region_describe(region, &ours);
	pb_grace_leave(ticket);

	if (!region)
		return pb_fail_quickly(ENOENT, "the address is in no region; pass pinbuf's memory");
	return pb_sized_out(info, &ours, "pinbuf_region_info");
}

/* The child's blocks still name these addresses, so nothing else may be mapped there. */
static void hold_addresses(struct pb_region *region)
{
	if (!pb_reserve_at(region->base, region->size))
		region->base = NULL;
	region->absent = true;
	close_descriptor(region);
}

/* Locks, pins and hooks stay with the parent. Only the module's own pages keep their guarantee. */
static int inherit(struct pb_backing *backing, void *context)
{
	struct pb_region *region = container_of(backing, struct pb_region, backing);

	/* The child has none of the anchors. */
	free(backing->uring);
	backing->uring = NULL;
	if (backing->type != PB_BACKING_REGION) {
		pb_backing_remove(backing);
		return 0;
	}
	if ((region->style.flags & PINBUF_REGION_NO_INHERIT) && !region->absent)
		hold_addresses(region);
	backing->by_module &= !backing->anchor && !region->absent;
	backing->anchor = NULL;
	backing->mlocked = false;
	pb_store(&backing->guarantee, pb_own_guarantee(backing));
	return 0;
}

static void in_child(void)
{
	pb_backings_visit(0, UINTPTR_MAX, inherit, NULL);
}

PB_ON_FORK(PB_FORK_REGION, NULL, NULL, in_child);
