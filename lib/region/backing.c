// SPDX-License-Identifier: MIT
/* The set of regions and pins, and questions about any range of addresses. */
#include <stdlib.h>

#include "base/fork.h"
#include "base/lock.h"
#include "region/backing.h"

static struct pb_ranges backings;
static struct pb_lock lock;

void pb_backing_lock(void)
{
	pb_lock(&lock);
}

void pb_backing_unlock(void)
{
	pb_unlock(&lock);
}

PB_ON_FORK(PB_FORK_BACKING, pb_backing_lock, pb_backing_unlock, pb_backing_unlock);

void pb_backing_add(struct pb_backing *backing, char *start, size_t size)
{
	backing->start = start;
	backing->range.start = (uintptr_t)start;
	backing->range.end = (uintptr_t)start + size;
	pb_store(&backing->guarantee, pb_own_guarantee(backing));
	pb_ranges_add(&backings, &backing->range);
}

static void reclaim(struct pb_deferred *deferred)
{
	free(container_of(deferred, struct pb_backing, deferred));
}

void pb_backing_remove(struct pb_backing *backing)
{
	pb_ranges_remove(&backings, &backing->range);
	pb_grace_defer(&backing->deferred, reclaim);
}

struct visitor {
	int (*visit)(struct pb_backing *backing, void *context);
	void *context;
};

static int visit_range(struct pb_range *range, void *context)
{
	const struct visitor *visitor = context;

	return visitor->visit(container_of(range, struct pb_backing, range), visitor->context);
}

int pb_backings_visit(uintptr_t start, uintptr_t end,
		      int (*visit)(struct pb_backing *backing, void *context), void *context)
{
	struct visitor visitor = { visit, context };
	unsigned int ticket = pb_grace_enter();
	int result = pb_ranges_visit(&backings, start, end, visit_range, &visitor);

	pb_grace_leave(ticket);
	return result;
}

/* The end of a range of at least a byte, held at the top of the address space. */
static uintptr_t end_of(const void *ptr, size_t size)
{
	uintptr_t end;

	return pb_add_overflows((uintptr_t)ptr, pb_max(size, 1), &end) ? UINTPTR_MAX : end;
}

struct cover {
	enum pinbuf_guarantee best;
	uintptr_t until;
};

static int note_cover(struct pb_backing *backing, void *context)
{
	enum pinbuf_guarantee guarantee = pb_load(&backing->guarantee);
	struct cover *cover = context;

	if (guarantee > cover->best)
		*cover = (struct cover){ guarantee, backing->range.end };
	return guarantee == PINBUF_PINNED;
}

enum pinbuf_guarantee pb_guarantee_of(const void *ptr, size_t size)
{
	enum pinbuf_guarantee weakest = PINBUF_PINNED;
	uintptr_t end = end_of(ptr, size);
	uintptr_t at = (uintptr_t)ptr;

	do {
		struct cover cover = { PINBUF_PAGEABLE, end };

		pb_backings_visit(at, at + 1, note_cover, &cover);
		if (cover.best < weakest)
			weakest = cover.best;
		at = cover.until;
	} while (at < end);
	return weakest;
}

static int stop(struct pb_backing *backing, void *context)
{
	return 1;
}

bool pb_is_backed(const void *ptr, size_t size)
{
	return size && pb_backings_visit((uintptr_t)ptr, end_of(ptr, size), stop, NULL);
}

struct stretch {
	uintptr_t start, end;
};

static int cut_at_edge(struct pb_backing *backing, void *context)
{
	const struct pb_range *range = &backing->range;
	struct stretch *stretch = context;

	stretch->end =
		pb_min(stretch->end, range->start > stretch->start ? range->start : range->end);
	return 0;
}

size_t pb_bytes_to_edge(const void *ptr, size_t size)
{
	struct stretch stretch = { (uintptr_t)ptr, end_of(ptr, size) };

	pb_backings_visit(stretch.start, stretch.end, cut_at_edge, &stretch);
	return pb_min(size, stretch.end - stretch.start);
}
