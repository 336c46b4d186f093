// SPDX-License-Identifier: MIT
/* Filling a region that is not the module's: faulting in its portions, on huge pages if possible. */
#include <sys/mman.h>

#include "base/error.h"
#include "region/backend/hold.h"
#include "region/fill/fill.h"

#define COLLAPSE_TRIES 3

struct job {
	struct pb_fill fill;
	bool lock_portions;
	atomic_bool small_pages;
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

/* This gives a huge page even where the system's setting gives none, if one page is present. */
static int collapse(char *start)
{
	int tries = COLLAPSE_TRIES, err;

	do
		err = madvise(start, pb_huge_size(), MADV_COLLAPSE) ? pb_errno() : 0;
	while (err == -EAGAIN && --tries);
	return err;
}

static bool page_is(char *page, bool resident)
{
	unsigned char state;

	return !mincore(page, 1, &state) && (state & 1) == resident;
}

/*
 * A fault that brings in the last page too was a huge one. That spares a collapse, which is slower,
 * and which Linux lacks before 6.1.
 */
static int get_huge_page(struct job *job, char *start)
{
	const struct pb_region *region = job->fill.region;
	char *last = start + pb_huge_size() - pb_page_size();
	bool was_absent;
	int err;

	/* A page that was never mapped leaves the collapse no page table to take from other CPUs. */
	if (pb_load(&job->memfd_collapses) &&
	    pwrite(region->fd, "", 1, start - region->base) == 1 && !collapse(start))
		return 0;
	was_absent = page_is(last, false);
	/* Unlike advice, a touch lets other threads map and lock while the page is cleared. */
	if (region->fd < 0)
		atomic_fetch_or((atomic_char *)start, 0);
	err = pb_fault_in(start, pb_page_size());
	if (err || (was_absent && page_is(last, true)))
		return err;
	err = collapse(start);
	pb_store(&job->memfd_collapses, !err && region->fd >= 0);
	return err;
}

static int populate_portion(struct pb_fill *fill, size_t offset, size_t size)
{
	struct job *job = container_of(fill, struct job, fill);
	char *start = fill->region->base + offset;

	if (size < pb_huge_size() || get_huge_page(job, start))
		pb_store(&job->small_pages, true);
	if (job->lock_portions)
		pb_mlock_on_fault(start, size);
	return pb_fault_in(start, size);
}

static int enforce_node(struct job *job)
{
	const struct pb_region *region = job->fill.region;
	int moved = pb_region_confine(region);

	if (moved <= 0 || !(region->style.flags & PINBUF_REGION_HUGE))
		return moved < 0 ? moved : 0;
	/* A move may have split a huge page. */
	for (size_t at = 0; at < region->size && !job->small_pages; at += pb_huge_size())
		job->small_pages = collapse(region->base + at);
	return 0;
}

int pb_region_populate(struct pb_region *region, const struct pb_filler *filler, bool lock_portions)
{
	struct job job = {
		.fill = { .region = region, .add = populate_portion, .filler = filler },
		.lock_portions = lock_portions,
	};
	int err = pb_region_bind(region) ?: pb_fill(&job.fill);

	if (job.fill.err)
		return pb_fail(ENOMEM, "the kernel gave no memory for %zu bytes; free some",
			       region->size);
	if (!err && (region->style.flags & PINBUF_REGION_NODE_STRICT))
		err = enforce_node(&job);
	if (err)
		return err;
	if (job.small_pages && (region->style.flags & PINBUF_REGION_HUGE))
		return pb_fail(
			ENOMEM,
			"the kernel gave no huge pages for %zu bytes; run \"pinbuf doctor\", or drop PINBUF_REGION_HUGE",
			region->size);
	pb_region_stop_balancing(region);
	return 0;
}
