// SPDX-License-Identifier: MIT
/* Faulting in anonymous and memfd regions, a huge page at a time and on several threads. */
#include <pthread.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/workers.h"
#include "region/backend/mlock.h"
#include "region/backend/remedy.h"
#include "region/fill/claim.h"
#include "region/fill/linger.h"
#include "region/fill/mapping.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

#define COLLAPSE_TRIES 3
/* The room that a claim counts on may first have to be written to swap, or to a file. */
#define RECLAIM_NS (5LL * NS_PER_SECOND)

struct job {
	const struct pb_region *region;
	size_t step; /* what one task faults in and fills: whole huge pages */
	bool lock_slices;
	struct pb_claims claims;
	_Atomic(const struct pb_filler *) filler; /* NULL once it has given up */
	atomic_bool failed, small_pages;
	atomic_bool memfd_collapses; /* its faults give small pages, and collapses work */
};

int pb_fault_in(char *start, size_t size)
{
	if (!madvise(start, size, MADV_POPULATE_WRITE))
		return 0;
	if (errno != EINVAL)
		return pb_errno();
	/* Before Linux 5.14. */
	for (size_t at = 0; at < size; at += pb_page_size())
		atomic_fetch_or((atomic_char *)(start + at), 0);
	return 0;
}

/*
 * This gives a huge page even where the system's setting gives none, if one page is present.
 * -EBUSY says that the cgroup is full; unlike a fault, that has not woken the OOM killer.
 */
static int collapse(char *start)
{
	int64_t deadline = pb_deadline_ns(RECLAIM_NS);
	int tries = COLLAPSE_TRIES, err;

	do
		err = madvise(start, pb_huge_size(), MADV_COLLAPSE) ? pb_errno() : 0;
	while (err == -EAGAIN ? --tries : err == -EBUSY && pb_nap_before(deadline));
	return err;
}

static bool page_is(char *page, bool resident)
{
	unsigned char state;

	return !mincore(page, 1, &state) && (state & 1) == resident;
}

/* A page that was never mapped leaves the collapse no page table to take from every other CPU. */
static int collapse_unmapped(const struct pb_region *region, char *start)
{
	int cancel_state;
	ssize_t written;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	written = pwrite(region->fd, "", 1, start - region->base);
	pthread_setcancelstate(cancel_state, NULL);
	return written == 1 ? collapse(start) : -EIO;
}

/*
 * A fault that brings in the last page too was a huge one. That spares a collapse, which is slower,
 * and which Linux lacks before 6.1.
 */
static int get_huge_page(struct job *job, char *start)
{
	char *last = start + pb_huge_size() - pb_page_size();
	bool was_absent;
	int err;

	if (pb_load(&job->memfd_collapses)) {
		err = collapse_unmapped(job->region, start);
		if (!err || err == -EBUSY)
			return err;
	}
	was_absent = page_is(last, false);
	err = pb_fault_in(start, pb_page_size());
	if (err || (was_absent && page_is(last, true)))
		return err;
	err = collapse(start);
	pb_store(&job->memfd_collapses, !err && job->region->fd >= 0);
	return err;
}

static bool populate_slice(struct job *job, char *start, size_t size)
{
	int err;

	if (pb_load(&job->failed) || !pb_claim(&job->claims, size))
		return false;
	err = size < pb_huge_size() ? -EINVAL : get_huge_page(job, start);
	if (err)
		pb_store(&job->small_pages, true);
	if (job->lock_slices)
		pb_mlock_on_fault(start, size);
	if (err != -EBUSY)
		err = pb_fault_in(start, size);
	pb_claim_settle(size);
	return !err;
}

static void populate_step(void *context, size_t index)
{
	struct job *job = context;
	size_t offset = index * job->step, end = pb_min(offset + job->step, job->region->size);
	char *base = job->region->base;
	const struct pb_filler *filler;

	for (size_t at = offset; at < end; at += pb_huge_size()) {
		if (!populate_slice(job, base + at, pb_min(pb_huge_size(), end - at))) {
			pb_store(&job->failed, true);
			return;
		}
	}
	filler = pb_load(&job->filler);
	if (filler && offset < filler->size &&
	    !filler->fill(filler, offset, pb_min(end, filler->size) - offset, base + offset))
		pb_store(&job->filler, NULL);
}

static int enforce_node(struct job *job)
{
	const struct pb_region *region = job->region;
	int moved = pb_region_confine(region);

	if (moved <= 0 || !(region->style.flags & PINBUF_REGION_HUGE))
		return moved < 0 ? moved : 0;
	/* A move may have split a huge page. */
	for (size_t at = 0; at < region->size && !job->small_pages; at += pb_huge_size())
		job->small_pages = collapse(region->base + at);
	return 0;
}

int pb_region_populate(struct pb_region *region, const struct pb_filler *filler, bool lock_slices)
{
	bool strict = region->style.flags & PINBUF_REGION_NODE_STRICT;
	struct job job = {
		.region = region,
		.step = pb_align_up(filler && filler->step ? filler->step : 1, pb_huge_size()),
		.lock_slices = lock_slices,
		.claims = { .size = region->size, .no_swap = region->overtook },
		.filler = filler,
	};
	size_t steps = (region->size + job.step - 1) / job.step;
	bool large = region->size >= PB_LARGE_REGION;

	if (large && strict && region->size > pb_room_on_node(region->style.node))
		return pb_node_full(region);
	if (large) {
		pb_parallel(steps, populate_step, &job);
	} else {
		for (size_t i = 0; i < steps; i++)
			populate_step(&job, i);
	}

	if (job.claims.refused)
		return pb_room_fail(&job.claims.room, region->size, job.claims.granted);
	if (job.failed)
		return pb_fail(
			ENOMEM,
			"no memory for %zu bytes within the cgroup's limit; free some, or %s",
			region->size, pb_remedy(PB_RAISE_CGROUP));
	if (strict && enforce_node(&job))
		return -ENOMEM;
	if (job.small_pages && (region->style.flags & PINBUF_REGION_HUGE))
		return pb_fail(
			ENOMEM,
			"the kernel gave no huge pages for %zu bytes; run \"pinbuf doctor\", or drop PINBUF_REGION_HUGE",
			region->size);
	region->filled = job.filler;
	return 0;
}
