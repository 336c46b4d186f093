// SPDX-License-Identifier: MIT
/* Arenas: the lists of slabs that have room. */
#include "alloc/heap/space.h"

size_t pb_arena_take(struct pb_arena *arena, unsigned int class, struct pb_tract *fresh,
		     struct pb_slot *slots, size_t count)
{
	struct pb_list *partial = &arena->partial[class];
	struct pb_slab *slab;
	size_t taken = 0;

	pb_lock(&arena->lock);
	if (fresh) {
		struct pb_zone *zone = pb_zone_lock(pb_span_of(fresh));

		slab = pb_slab_make(fresh, class);
		pb_unlock(&zone->lock);
		slab->arena = arena;
		pb_list_add(&slab->link, partial);
	}
	while (taken < count && !pb_list_empty(partial)) {
		slab = container_of(partial->next, struct pb_slab, link);
		taken += pb_slab_take(slab, slots + taken, count - taken);
		if (!slab->vacant)
			pb_list_del(&slab->link);
	}
	pb_unlock(&arena->lock);
	return taken;
}

static void give_slab(struct pb_slab *slab)
{
	struct pb_tract *tract = slab->tract;
	struct pb_zone *zone = pb_zone_lock(pb_span_of(tract));

	pb_list_del(&slab->link);
	pb_slab_unmake(slab);
	pb_unlock(&zone->lock);
	tract->next = NULL;
	pb_space_give(pb_span_of(tract)->heap, tract);
}

void pb_arena_relist(struct pb_slab *slab)
{
	pb_list_del(&slab->link);
	if (slab->vacant && pb_tract_is_open(slab->tract))
		pb_list_add(&slab->link, &slab->arena->partial[slab->class]);
}

void pb_arena_give(const struct pb_slot *slots, size_t count)
{
	struct pb_arena *locked = NULL;

	for (const struct pb_slot *slot = slots; slot < slots + count; slot++) {
		struct pb_slab *slab = pb_entry_record(pb_load(pb_page_at(slot->base)));
		bool was_full;

		if (!locked || slab->arena != locked) {
			if (locked)
				pb_unlock(&locked->lock);
			locked = slab->arena;
			pb_lock(&locked->lock);
		}
		was_full = !slab->vacant;
		if (pb_slab_give(slab, slot->state))
			give_slab(slab);
		/* At the front: filling the fullest slabs first lets the others empty. */
		else if (was_full && (!slab->barred || pb_tract_is_open(slab->tract)))
			pb_list_add(&slab->link, &locked->partial[slab->class]);
	}
	if (locked)
		pb_unlock(&locked->lock);
}
