// SPDX-License-Identifier: MIT
/*
 * Holding the pages of a mapped file. Until they are held the kernel can drop them, so reading them
 * in needs no room, and each step is claimed only then. No claim asks for the rest of the range:
 * another process may hold it already, and it then takes no more room.
 */
#include <stdlib.h>

#include "base/error.h"
#include "region/backend/backend.h"
#include "region/backend/hold.h"
#include "region/fill/fill.h"
#include "region/mapped.h"

/* Between two reports of progress. */
#define PORTION (8 * PB_MIB)

struct job {
	const struct pb_mapped *mapped;
	size_t step;
	int (*hold)(struct job *job, char *start, size_t size); /* NULL to hold nothing */
	int device;
	void **anchors; /* one for each step */
	size_t anchor_count;
};

/* It ends where a huge page does, since a lock on a part of one would not keep that. */
static size_t step_from(const char *start, size_t left, size_t step)
{
	return pb_min(left, pb_align_up(step, pb_huge_size()) - (uintptr_t)start % pb_huge_size());
}

static int fail_to_read(const struct pb_mapped *mapped)
{
	return pb_fail(EIO, "%s has shrunk, or cannot be read; check the file and its device",
		       mapped->name);
}

static int read_in(const struct pb_mapped *mapped, char *start, size_t left)
{
	int err = 0;

	for (size_t size; !err && left; start += size, left -= size) {
		size = step_from(start, left, PORTION);
		/* After any other failure, as before Linux 5.14, holding the pages reads them. */
		if (madvise(start, size, MADV_POPULATE_READ) && errno == EFAULT)
			return fail_to_read(mapped);
		err = mapped->advance ? mapped->advance(mapped, size) : 0;
	}
	return err;
}

static int claim_and_hold(struct job *job, char *start, size_t size)
{
	struct pb_claims claims = { .size = size };
	int err;

	if (!pb_claim(&claims, size))
		return pb_room_fail(&claims.room,
				    job->mapped->size - (size_t)(start - job->mapped->base));
	err = job->hold ? job->hold(job, start, size) : 0;
	pb_claim_settle(size);
	return err;
}

static int run(struct job *job)
{
	char *start = job->mapped->base;
	int err = 0;

	for (size_t left = job->mapped->size, size; !err && left; start += size, left -= size) {
		size = step_from(start, left, job->step);
		err = read_in(job->mapped, start, size) ?: claim_and_hold(job, start, size);
	}
	return err;
}

static size_t step_for(size_t size)
{
	if (size <= PORTION)
		return PORTION;
	return pb_max(PORTION, pb_room(size * PB_RACERS, NULL).spare / PB_RACERS);
}

static int mlock_step(struct job *job, char *start, size_t size)
{
	/* A plain lock would write to each page of such a view, and so copy it. */
	if (job->mapped->copies_on_write && !pb_mlock_on_fault(start, size) &&
	    !madvise(start, size, MADV_POPULATE_READ))
		return 0;
	if (!pb_mlock(start, size))
		return 0;
	/* The limit and a page that cannot be read give the same error, but not in this form. */
	if (!pb_mlock_on_fault(start, size))
		return fail_to_read(job->mapped);
	return pb_mlock_fail(job->mapped->size);
}

/* In short steps, so that little is read for a lock that RLIMIT_MEMLOCK refuses. */
int pb_mapped_mlock(const struct pb_mapped *mapped)
{
	return run(&(struct job){ .mapped = mapped, .step = PORTION, .hold = mlock_step });
}

static int mlock_region(const struct pb_mapped *mapped, enum pinbuf_guarantee least,
			struct pb_region *region)
{
	struct job job = { .mapped = mapped, .step = step_for(mapped->size) };

	if (!pb_may_mlock(mapped->size))
		return least == PINBUF_PAGEABLE ? run(&job) : pb_mlock_fail(mapped->size);
	job.hold = mlock_step;
	region->backing.mlocked = true;
	return run(&job);
}

static int pin_step(struct job *job, char *start, size_t size)
{
	int err = pb_device_pin_file(job->device, start, size, &job->anchors[job->anchor_count]);

	if (err == -EFAULT)
		return fail_to_read(job->mapped);
	job->anchor_count += !err;
	return err;
}

/* A region has one pin, which takes the place of those of the steps. A page is charged once. */
static int pin_region(const struct pb_mapped *mapped, int device, struct pb_region *region)
{
	struct job job = {
		.mapped = mapped, .step = step_for(mapped->size), .hold = pin_step, .device = device
	};
	int err;

	job.anchors = pb_zalloc((mapped->size / job.step + 3) * sizeof(*job.anchors));
	if (!job.anchors)
		return -ENOMEM;
	err = run(&job);
	if (!err && job.anchor_count > 1)
		err = pin_step(&job, mapped->base, mapped->size);
	if (!err) {
		region->backing.anchor = job.anchors[--job.anchor_count];
		region->backend = PINBUF_BACKEND_DEVICE;
		region->backing.by_module = true;
	}
	while (job.anchor_count)
		pb_anchor_drop(job.anchors[--job.anchor_count]);
	free(job.anchors);
	return err;
}

static int hold(const struct pb_mapped *mapped, const struct pb_choice *choice,
		struct pb_region *region)
{
	if (choice->device >= 0 && !mapped->copies_on_write) {
		int err = pin_region(mapped, choice->device, region);

		if (err != -EOPNOTSUPP)
			return err;
	}
	if (choice->least == PINBUF_PINNED)
		return pb_fail(
			ENODEV,
			"only the module, from version 1.2, pins the pages of a file such as %s, and only in a read-only map; load a copy, or set PINBUF_REQUIRE=locked",
			mapped->name);
	return mlock_region(mapped, choice->least, region);
}

struct pb_region *pb_region_of_mapped(const struct pb_mapped *mapped, unsigned int flags)
{
	struct pb_region *region = pb_zalloc(sizeof(*region));
	struct pb_choice choice;
	int err;

	if (!region) {
		munmap(mapped->base, mapped->size);
		return NULL;
	}
	region->base = mapped->base;
	region->size = mapped->size;
	region->style.memory =
		mapped->copies_on_write ? PINBUF_MEMORY_PRIVATE : PINBUF_MEMORY_SHARED;
	region->style.flags = mapped->copies_on_write ? 0 : PINBUF_REGION_READ_ONLY;
	region->backend = PINBUF_BACKEND_FALLBACK;
	region->fd = -1;

	err = pb_choose(&choice, flags);
	if (!err) {
		err = hold(mapped, &choice, region);
		pb_choice_end(&choice);
	}
	return pb_region_finish(region, err);
}
