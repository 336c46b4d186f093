// SPDX-License-Identifier: MIT
/* Locking pages. mlock() does not nest, so overlaps are counted here. */
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/error.h"
#include "region/backend/hold.h"
#include "region/backend/refusal.h"
#include "region/fill/fill.h"

int pb_mlock(const void *start, size_t size)
{
	return syscall(SYS_mlock, start, size) ? pb_errno() : 0;
}

int pb_mlock_on_fault(const void *start, size_t size)
{
	return syscall(SYS_mlock2, start, size, MLOCK_ONFAULT) ? pb_errno() : 0;
}

void pb_munlock(const void *start, size_t size)
{
	syscall(SYS_munlock, start, size);
}

bool pb_may_mlock(size_t size)
{
	void *probe = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);

	return probe != MAP_FAILED && !munmap(probe, size);
}

void pb_prepare_mlock(void *start, size_t size)
{
	/* Nothing is read in for a lock that will be refused. */
	if (pb_may_mlock(size))
		madvise(start, size, MADV_POPULATE_READ);
}

int pb_mlock_fail(size_t size)
{
	struct rlimit limit = { .rlim_cur = RLIM_INFINITY };

	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (limit.rlim_cur == RLIM_INFINITY)
		return pb_fail(ENOMEM, "no memory to lock %zu bytes; free some, or ask for less",
			       size);
	return pb_fail(
		ENOMEM,
		"cannot lock %zu more bytes under RLIMIT_MEMLOCK of %ju; %s, use the pinbuf module, or accept pageable memory with PINBUF_REQUIRE=none",
		size, (uintmax_t)limit.rlim_cur, pb_remedy(PB_RAISE_MEMLOCK));
}

struct gap {
	uintptr_t start, end;
};

/* Moves the gap's start past a lock that covers it, or else ends it at the next one. */
static int narrow_gap(struct pb_backing *backing, void *context)
{
	struct gap *gap = context;

	if (backing->mlocked && backing->range.start <= gap->start) {
		gap->start = gap->end = backing->range.end;
		return 1;
	}
	if (backing->mlocked)
		gap->end = pb_min(gap->end, backing->range.start);
	return 0;
}

void pb_backing_munlock(struct pb_backing *backing)
{
	const struct pb_range *range = &backing->range;
	struct gap gap;

	backing->mlocked = false;
	for (uintptr_t at = range->start; at < range->end; at = gap.end) {
		gap = (struct gap){ at, range->end };
		if (!pb_backings_visit(at, range->end, narrow_gap, &gap))
			pb_munlock(backing->start + (at - range->start), gap.end - at);
	}
}

int pb_backing_mlock(struct pb_backing *backing)
{
	size_t size = pb_backing_size(backing);
	bool unreadable;

	/* mlock() gives ENOMEM for a hole and for the limit alike; this tells them apart. */
	if (syscall(SYS_msync, backing->start, size, MS_ASYNC))
		return pb_fail(EFAULT, "the %zu bytes at %p are not all mapped; check the range",
			       size, backing->start);

	/* Noted first, so that no overlapping unpin undoes the lock. */
	pb_backing_lock();
	backing->mlocked = true;
	pb_backing_unlock();
	if (!pb_mlock(backing->start, size))
		return 0;

	/* It also gives ENOMEM for a page that it cannot read, which this form does not try. */
	unreadable = errno == ENOMEM && !pb_mlock_on_fault(backing->start, size);
	pb_backing_lock();
	pb_backing_munlock(backing);
	pb_backing_unlock();
	if (unreadable)
		return pb_fail(
			EFAULT,
			"some of the %zu bytes at %p cannot be read; leave out guard pages, and pages past the end of a file",
			size, backing->start);
	return pb_mlock_fail(size);
}
