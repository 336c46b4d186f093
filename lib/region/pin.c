// SPDX-License-Identifier: MIT
/* Pinning and locking memory in place. */
#include <stdlib.h>

#include "base/error.h"
#include "region/backend/backend.h"
#include "region/backend/hold.h"
#include "region/mapped.h"
#include "region/pin.h"

/* Enters a pin that has no effect yet. */
static struct pb_pin *begin(void *ptr, size_t size, enum pb_backing_type type)
{
	size_t page = pb_page_size(), lead = (uintptr_t)ptr % page;
	struct pb_pin *pin;
	uintptr_t end;

	if (!ptr || !size || pb_add_overflows((uintptr_t)ptr, size, &end) || end > -page)
		return pb_fail_null(EINVAL,
				    "%zu bytes at %p are no range; pass at least a mapped byte",
				    size, ptr);
	pin = pb_zalloc(sizeof(*pin));
	if (!pin)
		return NULL;
	pin->ptr = ptr;
	pin->size = size;
	pin->backing.type = type;

	pb_backing_lock();
	pb_backing_add(&pin->backing, (char *)ptr - lead, pb_align_up(lead + size, page));
	pb_backing_unlock();
	return pin;
}

/* Needs the backing lock. */
static void let_go(struct pb_backing *backing)
{
	pb_store(&backing->guarantee, PINBUF_PAGEABLE);
	if (backing->mlocked)
		pb_backing_munlock(backing);
	pb_uring_unpin(backing);
	pb_anchor_drop(backing->anchor);
	backing->anchor = NULL;
	backing->by_module = false;
}

/* Makes the pin known to unpinning and lookups, or takes it out again after @err. */
static int finish(struct pb_pin *pin, int err)
{
	pb_backing_lock();
	if (err) {
		let_go(&pin->backing);
		pb_backing_remove(&pin->backing);
	} else {
		pb_store(&pin->backing.guarantee, pb_own_guarantee(&pin->backing));
		pb_publish(&pin->ready, true);
	}
	pb_backing_unlock();
	return err;
}

/* The module's own pages need no pin. Nor does a hugetlb page, except in a forked child. */
static bool is_in_module_region(const void *ptr, size_t size)
{
	unsigned int ticket = pb_grace_enter();
	const struct pb_region *region = pb_region_find(ptr);
	bool inside = region && region->style.memory == PINBUF_MEMORY_SHARED &&
		      region->backing.by_module &&
		      size <= region->backing.range.end - (uintptr_t)ptr;

	pb_grace_leave(ticket);
	return inside;
}

int pb_pin_pages(void *ptr, size_t size)
{
	struct pb_pin *pin = begin(ptr, size, PB_BACKING_PIN);
	struct pb_choice choice;
	int err;

	if (!pin)
		return pb_errno();
	if (is_in_module_region(ptr, size))
		return finish(pin, 0);

	err = pb_choose(&choice, 0);
	if (!err) {
		err = choice.backend->pin(&choice, &pin->backing);
		pb_choice_end(&choice);
	}
	return finish(pin, err);
}

int pb_mlock_pages(void *ptr, size_t size, const char *name, bool copies_on_write)
{
	struct pb_pin *pin = begin(ptr, size, PB_BACKING_MLOCK);
	int err;

	if (!pin)
		return pb_errno();
	/* First, so that no overlapping unlock undoes the lock. */
	pb_backing_lock();
	pin->backing.mlocked = true;
	pb_backing_unlock();
	err = pb_mapped_mlock(&(struct pb_mapped){
		.base = pin->backing.start,
		.size = pb_backing_size(&pin->backing),
		.name = name,
		.copies_on_write = copies_on_write,
	});
	return finish(pin, err);
}

static int drop_if_wanted(struct pb_backing *backing, void *context)
{
	struct pb_pin *pin = container_of(backing, struct pb_pin, backing);
	const struct pb_pin *wanted = context;

	if (backing->type != wanted->backing.type || !pb_load(&pin->ready) ||
	    pin->ptr != wanted->ptr || pin->size != wanted->size)
		return 0;

	let_go(backing);
	pb_backing_remove(backing);
	return 1;
}

static int drop(void *ptr, size_t size, enum pb_backing_type type)
{
	struct pb_pin wanted = { .backing.type = type, .ptr = ptr, .size = size };
	int found;

	pb_backing_lock();
	found = pb_backings_visit((uintptr_t)ptr, (uintptr_t)ptr + 1, drop_if_wanted, &wanted);
	pb_backing_unlock();
	if (!found)
		return pb_fail(
			ENOENT,
			"no range of %zu bytes is pinned at %p; pass the address and size that were pinned",
			size, ptr);
	return 0;
}

int pb_unpin_pages(void *ptr, size_t size)
{
	return drop(ptr, size, PB_BACKING_PIN);
}

int pb_munlock_pages(void *ptr, size_t size)
{
	return drop(ptr, size, PB_BACKING_MLOCK);
}

void pb_region_unpin(struct pb_region *region)
{
	pb_backing_lock();
	let_go(&region->backing);
	pb_backing_unlock();
}
