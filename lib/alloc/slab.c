// SPDX-License-Identifier: MIT
/* Making slabs, and moving their blocks to and from the threads' caches. */
#include "alloc/extent.h"
#include "alloc/slab.h"

/* clang-format off */
const uint8_t pb_class_by_line[] = {
	1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16,
	17, 17, 18, 18, 19, 19, 20, 20, 21, 21, 22, 22, 23, 23, 24, 24,
	25, 25, 25, 25, 26, 26, 26, 26, 27, 27, 27, 27, 28, 28, 28, 28,
	29, 29, 29, 29, 30, 30, 30, 30, 31, 31, 31, 31, 32, 32, 32, 32,
};
/* clang-format on */

static uint64_t all_slots(unsigned int class)
{
	return UINT64_MAX >> (PB_SLAB_SLOTS - pb_class_slots(class));
}

static struct pb_slab *take_record(struct pb_span *span)
{
	struct pb_slab *slab;

	pb_lock(&span->heap->lock);
	slab = span->spare_record;
	if (slab)
		span->spare_record = slab->next_spare;
	else
		slab = &span->records[span->records_used++];
	pb_unlock(&span->heap->lock);
	return slab;
}

static void make_slab(struct pinbuf_heap *heap, struct pb_arena *arena, unsigned int class)
{
	char *base = pb_extent_take(heap, pb_slab_pages(class), PB_PAGE);
	uint32_t reciprocal = UINT32_MAX / (uint32_t)pb_class_size(class) + 1;
	struct pb_slab *slab;

	if (!base)
		return;
	slab = take_record(pb_span_at(base));
	pb_store(&slab->class, (uint8_t) class);
	pb_store(&slab->base, base);
	slab->arena = arena;
	slab->vacant = all_slots(class);
	pb_list_add(&slab->link, &arena->partial[class]);

	for (size_t i = 0; i < pb_slab_pages(class); i++) {
		struct pb_page *page = pb_page_at(base + i * PB_PAGE);

		pb_store(&page->reciprocal, reciprocal);
		pb_store(&page->index, (uint8_t)i);
		pb_store(&page->cache, (uint16_t)heap->id);
		pb_publish(&page->carving, &slab->carving);
		pb_store(&page->use, (uint8_t) class);
	}
}

static void unmake_slab(struct pb_slab *slab)
{
	size_t pages = pb_slab_pages(pb_load(&slab->class));
	char *base = pb_load(&slab->base);
	struct pb_span *span = pb_span_at(base);

	pb_list_del(&slab->link);
	for (size_t i = 0; i < pages; i++) {
		struct pb_page *page = pb_page_at(base + i * PB_PAGE);

		pb_store(&page->use, PB_USE_PLAIN);
		pb_store(&page->carving, NULL);
	}

	pb_lock(&span->heap->lock);
	slab->next_spare = span->spare_record;
	span->spare_record = slab;
	pb_unlock(&span->heap->lock);
	pb_extent_give(base);
}

size_t pb_slab_take(struct pinbuf_heap *heap, unsigned int arena_index, unsigned int class,
		    struct pb_slot *slots, size_t count)
{
	struct pb_arena *arena = &heap->arenas[arena_index];
	struct pb_list *partial = &arena->partial[class];
	size_t size = pb_class_size(class);
	size_t taken = 0;

	pb_lock(&arena->lock);
	if (pb_list_empty(partial))
		make_slab(heap, arena, class);
	while (taken < count && !pb_list_empty(partial)) {
		struct pb_slab *slab = container_of(partial->next, struct pb_slab, link);

		for (; taken < count && slab->vacant; slab->vacant &= slab->vacant - 1) {
			size_t index = (size_t)__builtin_ctzll(slab->vacant);

			slots[taken].base = pb_load(&slab->base) + index * size;
			slots[taken++].state = &slab->states[index];
		}
		if (!slab->vacant)
			pb_list_del(&slab->link);
	}
	pb_unlock(&arena->lock);
	return taken;
}

void pb_slab_give(const struct pb_slot *slots, size_t count)
{
	struct pb_arena *locked = NULL;

	for (size_t i = 0; i < count; i++) {
		struct pb_page *page = pb_page_at(slots[i].base);
		struct pb_slab *slab = pb_slab_of(pb_load(&page->carving));
		unsigned int class = pb_load(&slab->class);

		if (!locked || slab->arena != locked) {
			if (locked)
				pb_unlock(&locked->lock);
			locked = slab->arena;
			pb_lock(&locked->lock);
		}
		/* At the front: filling the fullest slabs first lets the others empty. */
		if (!slab->vacant && pb_load(&page->cache) != PB_NO_CACHE)
			pb_list_add(&slab->link, &locked->partial[class]);
		slab->vacant |= 1ULL << (slots[i].state - slab->states);
		if (slab->vacant == all_slots(class))
			unmake_slab(slab);
	}
	if (locked)
		pb_unlock(&locked->lock);
}
