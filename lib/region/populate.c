// SPDX-License-Identifier: MIT
/* Faulting in anonymous and memfd regions, a huge page at a time and on several threads. */
#include <sys/mman.h>

#include "base/error.h"
#include "base/workers.h"
#include "region/mapping.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

#define COLLAPSE_TRIES 3

struct job {
	const struct pb_region *region;
	_Atomic(const struct pb_filler *) filler; /* NULL once it has given up */
	atomic_int error;
	atomic_bool small_pages;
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
static bool collapse(char *start)
{
	for (int i = 0; i < COLLAPSE_TRIES; i++) {
		if (!madvise(start, pb_huge_size(), MADV_COLLAPSE))
			return true;
		if (errno != EAGAIN)
			break;
	}
	return false;
}

static void fill_piece(struct job *job, size_t offset)
{
	const struct pb_filler *filler = pb_load(&job->filler);

	if (filler && offset < filler->size &&
	    !filler->fill(filler, offset, pb_min(pb_huge_size(), filler->size - offset),
			  job->region->base + offset))
		pb_store(&job->filler, NULL);
}

static void populate_piece(void *context, size_t index)
{
	struct job *job = context;
	char *start = job->region->base + index * pb_huge_size();
	size_t size = pb_min(pb_huge_size(), job->region->size - index * pb_huge_size());
	int err;

	if (pb_load(&job->error))
		return;
	if (size < pb_huge_size() || pb_fault_in(start, pb_page_size()) || !collapse(start))
		pb_store(&job->small_pages, true);
	err = pb_fault_in(start, size);
	if (err)
		pb_store(&job->error, err);
	else
		fill_piece(job, index * pb_huge_size());
}

static int enforce_node(struct job *job)
{
	const struct pb_region *region = job->region;
	int err = pb_region_confine(region);

	if (err || !(region->style.flags & PINBUF_REGION_HUGE))
		return err;
	/* A move may have split a huge page. */
	for (size_t at = 0; at < region->size && !job->small_pages; at += pb_huge_size())
		job->small_pages = !collapse(region->base + at);
	return 0;
}

int pb_region_populate(struct pb_region *region, const struct pb_filler *filler)
{
	size_t pieces = (region->size + pb_huge_size() - 1) / pb_huge_size();
	bool strict = region->style.flags & PINBUF_REGION_NODE_STRICT;
	struct job job = { .region = region, .filler = filler };

	/* For a small one, neither threads nor a look at the free memory are worth their cost. */
	if (region->size < PB_LARGE_REGION) {
		for (size_t i = 0; i < pieces; i++)
			populate_piece(&job, i);
	} else {
		int err = pb_region_check_room(region);

		if (err)
			return err;
		pb_parallel(pieces, populate_piece, &job);
	}

	if (job.error)
		return pb_fail(ENOMEM, "no memory for %zu bytes; free some, or raise memory.max",
			       region->size);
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
