// SPDX-License-Identifier: MIT
/* Arenas: the lists of slabs that have room. */
#include "alloc/heap/space.h"

size_t pb_arena_take(struct pb_arena *arena, unsigned int class, struct pb_extent *fresh,
		     struct pb_slot *slots, size_t count)
{
	struct pb_list *partial = &arena->partial[class];
	struct pb_slab *slab;
	size_t taken = 0;

	pb_lock(&arena->lock);
	if (fresh) {
		pb_lock(&pb_span_of(fresh)->heap->lock);
		slab = pb_slab_make(fresh, class);
		pb_unlock(&pb_span_of(fresh)->heap->lock);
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
	struct pb_extent *extent = slab->extent;
	struct pinbuf_heap *heap = pb_span_of(extent)->heap;
	size_t kept = slab->buried ? (pb_log2(slab->buried) + 1) * PB_CLASS_SIZE(slab->class) : 0;

	pb_list_del(&slab->link);
	pb_lock(&heap->lock);
	pb_slab_unmake(slab);
	pb_unlock(&heap->lock);
	/* A child reads nothing past the last buried slot. */
	if (kept)
		pb_space_resize(extent, pb_pages_for(kept));
	extent->next = NULL;
	pb_space_give(heap, extent);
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
		else if (was_full && slab->vacant && (!slab->barred || slab->extent->pages->bins))
			pb_list_add(&slab->link, &locked->partial[slab->class]);
	}
	if (locked)
		pb_unlock(&locked->lock);
}
