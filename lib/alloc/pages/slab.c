// SPDX-License-Identifier: MIT
/* Making slabs, and taking and giving their slots. */
#include "alloc/pages/slab.h"

/* clang-format off */
const uint8_t pb_class_by_line[] = {
	1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16,
	17, 17, 18, 18, 19, 19, 20, 20, 21, 21, 22, 22, 23, 23, 24, 24,
	25, 25, 25, 25, 26, 26, 26, 26, 27, 27, 27, 27, 28, 28, 28, 28,
	29, 29, 29, 29, 30, 30, 30, 30, 31, 31, 31, 31, 32, 32, 32, 32,
};
/* clang-format on */

#define ONE(class) (UINT32_MAX / PB_CLASS_SIZE(class) + 1)
#define FOUR(class) ONE(class), ONE((class) + 1), ONE((class) + 2), ONE((class) + 3)

const uint32_t pb_reciprocals[] = {
	0, FOUR(1), FOUR(5), FOUR(9), FOUR(13), FOUR(17), FOUR(21), FOUR(25), FOUR(29),
};

static uint64_t all_slots(const struct pb_slab *slab)
{
	return UINT64_MAX >> (PB_SLAB_SLOTS - pb_class_slots(slab->class));
}

static void mark(struct pb_slab *slab, bool barred)
{
	unsigned int cache = barred ? PB_NO_CACHE : slab->tract->pages->cache;
	char *base = pb_load(&slab->tract->base);

	slab->barred = barred;
	pb_set_entries(base, pb_slab_length(slab->class), pb_entry(slab, slab->class, base, cache));
}

struct pb_slab *pb_slab_make(struct pb_tract *tract, unsigned int class)
{
	struct pb_pages *pages = tract->pages;
	struct pb_slab *slab = pages->spare_slab;

	if (slab)
		pages->spare_slab = slab->next_spare;
	else
		slab = &pages->slabs[pages->slabs_made++];
	slab->tract = tract;
	slab->class = (uint8_t) class;
	slab->vacant = all_slots(slab);
	mark(slab, false);
	return slab;
}

void pb_slab_unmake(struct pb_slab *slab)
{
	struct pb_tract *tract = slab->tract;

	pb_set_entries(pb_load(&tract->base), pb_slab_length(slab->class), 0);
	slab->next_spare = tract->pages->spare_slab;
	tract->pages->spare_slab = slab;
}

size_t pb_slab_take(struct pb_slab *slab, struct pb_slot *slots, size_t count)
{
	char *base = pb_load(&slab->tract->base);
	size_t size = PB_CLASS_SIZE(slab->class);
	uint64_t vacant = slab->vacant;
	size_t taken = pb_min(count, (size_t)__builtin_popcountll(vacant));

	if (unlikely(slab->barred))
		mark(slab, false);
	/* The lowest goes last, to be used first. */
	for (size_t left = taken; left; vacant &= vacant - 1) {
		size_t index = (size_t)__builtin_ctzll(vacant);

		slots[--left] = (struct pb_slot){ base + index * size, &slab->states[index] };
	}
	slab->vacant = vacant;
	return taken;
}

bool pb_slab_give(struct pb_slab *slab, const struct pb_state *state)
{
	slab->vacant |= 1ULL << (state - slab->states);
	return slab->vacant == all_slots(slab);
}

void pb_slab_bar(struct pb_slab *slab)
{
	if (!slab->tract->pages->open)
		pb_list_del(&slab->link);
	if (!slab->barred)
		mark(slab, true);
}
