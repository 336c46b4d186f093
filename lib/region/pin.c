// SPDX-License-Identifier: MIT
/* Pinning and locking memory in place. mlock() does not nest, so overlaps are counted here. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/error.h"
#include "region/backend.h"
#include "region/mapping.h"

struct gap {
	uintptr_t start, end;
	uintptr_t locked_until;
};

static int narrow_gap(struct pb_backing *backing, void *context)
{
	struct gap *gap = context;

	if (!backing->mlocked)
		return 0;
	if (backing->range.start <= gap->start) {
		gap->locked_until = backing->range.end;
		return 1;
	}
	gap->end = pb_min(gap->end, backing->range.start);
	return 0;
}

static char *first_page(const struct pb_pin *pin)
{
	return (char *)pin->ptr - ((uintptr_t)pin->ptr - pin->backing.range.start);
}

/* Unlocks the pages of @pin that nothing else has locked. Needs the backing lock. */
static void unlock_uncovered(struct pb_pin *pin)
{
	const struct pb_range *range = &pin->backing.range;

	pin->backing.mlocked = false;
	for (uintptr_t at = range->start; at < range->end;) {
		struct gap gap = { at, range->end, 0 };

		if (pb_backings_visit(at, range->end, narrow_gap, &gap)) {
			at = gap.locked_until;
		} else {
			pb_munlock(first_page(pin) + (at - range->start), gap.end - at);
			at = gap.end;
		}
	}
}

int pb_pin_lock(struct pb_pin *pin)
{
	size_t size = pin->backing.range.end - pin->backing.range.start;
	bool unreadable;

	/* mlock() gives ENOMEM for a hole and for the limit alike; this tells them apart. */
	if (syscall(SYS_msync, first_page(pin), size, MS_ASYNC))
		return pb_fail(EFAULT, "the %zu bytes at %p are not all mapped; check the range",
			       pin->size, pin->ptr);

	/* Claimed first, so that no overlapping unpin undoes the lock. */
	pb_backing_lock();
	pin->backing.mlocked = true;
	pb_backing_unlock();
	if (!pb_mlock(first_page(pin), size)) {
		pb_store(&pin->backing.guarantee, PINBUF_LOCKED);
		return 0;
	}

	/* It also gives ENOMEM for a page that it cannot read, which this form does not try. */
	unreadable = errno == ENOMEM && !syscall(SYS_mlock2, first_page(pin), size, MLOCK_ONFAULT);
	pb_backing_lock();
	unlock_uncovered(pin);
	pb_backing_unlock();
	if (unreadable)
		return pb_fail(
			EFAULT,
			"some of the %zu bytes at %p cannot be read; leave out guard pages, and pages past the end of a file",
			pin->size, pin->ptr);
	return pb_mlock_fail(size);
}

/* Enters a pin that has no effect yet. */
static struct pb_pin *begin(void *ptr, size_t size, enum pb_backing_type type)
{
	size_t page = pb_page_size();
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
	pin->backing.range.start = pb_align_down((uintptr_t)ptr, page);
	pin->backing.range.end = pb_align_up(end, page);

	pb_backing_lock();
	pb_backing_add(&pin->backing);
	pb_backing_unlock();
	return pin;
}

/* Makes the pin known to unpinning and lookups, or takes it out again after @err. */
static int finish(struct pb_pin *pin, int err)
{
	pb_backing_lock();
	if (err)
		pb_backing_remove(&pin->backing);
	else
		pb_publish(&pin->ready, true);
	pb_backing_unlock();
	return err;
}

/* The module does not pin its own pages, and they need no pin. */
static bool is_in_module_region(const void *ptr, size_t size)
{
	unsigned int ticket = pb_grace_enter();
	const struct pb_region *region = pb_region_find(ptr);
	bool inside = region && region->backend == PINBUF_BACKEND_DEVICE &&
		      region->style.memory == PINBUF_MEMORY_SHARED &&
		      size <= region->backing.range.end - (uintptr_t)ptr;

	pb_grace_leave(ticket);
	return inside;
}

int pinbuf_pin(void *ptr, size_t size)
{
	struct pb_pin *pin = begin(ptr, size, PB_BACKING_PIN);
	struct pb_source source;
	int err;

	if (!pin)
		return pb_errno();
	if (is_in_module_region(ptr, size))
		return finish(pin, 0);

	err = pb_source_open(&source, false);
	if (!err) {
		err = source.backend->pin(&source, pin);
		pb_source_close(&source);
	}
	return finish(pin, err);
}

int pb_lock_pages(void *ptr, size_t size)
{
	struct pb_pin *pin = begin(ptr, size, PB_BACKING_LOCK);

	return pin ? finish(pin, pb_pin_lock(pin)) : pb_errno();
}

struct wanted {
	const void *ptr;
	size_t size;
	enum pb_backing_type type;
};

static int drop_if_wanted(struct pb_backing *backing, void *context)
{
	struct pb_pin *pin = container_of(backing, struct pb_pin, backing);
	const struct wanted *wanted = context;

	if (backing->type != wanted->type || !pb_load(&pin->ready) || pin->ptr != wanted->ptr ||
	    pin->size != wanted->size)
		return 0;

	pb_backing_remove(backing);
	if (backing->mlocked)
		unlock_uncovered(pin);
	pb_device_unpin(pin->keeper);
	return 1;
}

static int drop(const void *ptr, size_t size, enum pb_backing_type type)
{
	struct wanted wanted = { ptr, size, type };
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

int pinbuf_unpin(void *ptr, size_t size)
{
	return drop(ptr, size, PB_BACKING_PIN);
}

int pb_unlock_pages(void *ptr, size_t size)
{
	return drop(ptr, size, PB_BACKING_LOCK);
}
