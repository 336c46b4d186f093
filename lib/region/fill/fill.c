// SPDX-License-Identifier: MIT
/* Handing the portions of a region to the threads that claim and fill them. */
#include "base/workers.h"
#include "region/fill/fill.h"

struct job {
	struct pb_fill *fill;
	size_t portion, step; /* a step is what one task does: whole portions */
	struct pb_claims claims;
};

static bool fill_portion(struct job *job, size_t offset, size_t size)
{
	struct pb_fill *fill = job->fill;
	int err;

	if (pb_load(&fill->err) || !pb_claim(&job->claims, size))
		return false;
	err = fill->add(fill, offset, size);
	pb_claim_settle(size);
	if (err)
		pb_store(&fill->err, err);
	return !err;
}

static void fill_step(void *context, size_t index)
{
	struct job *job = context;
	struct pb_region *region = job->fill->region;
	size_t offset = index * job->step, end = pb_min(offset + job->step, region->size);
	const struct pb_filler *filler;

	for (size_t at = offset; at < end; at += job->portion)
		if (!fill_portion(job, at, pb_min(job->portion, end - at)))
			return;
	filler = pb_load(&job->fill->filler);
	if (filler && offset < filler->size &&
	    !filler->fill(filler, offset, pb_min(end, filler->size) - offset,
			  region->base + offset))
		pb_store(&job->fill->filler, NULL);
}

int pb_fill(struct pb_fill *fill)
{
	const struct pb_filler *filler = fill->filler;
	struct pb_region *region = fill->region;
	const struct pb_region_style *style = &region->style;
	struct job job = {
		.fill = fill,
		.portion = fill->portion ?: pb_huge_size(),
		.claims.size = region->size,
	};
	struct pb_nodes nodes = { 0 };
	size_t steps;

	job.step = filler && filler->step ? pb_align_up(filler->step, pb_huge_size()) : job.portion;
	steps = (region->size + job.step - 1) / job.step;
	/* Either flag overrides the thread's policy. */
	if (style->flags & PB_REGION_NODE_FLAGS)
		job.claims.nodes = &nodes;
	if (style->flags & PINBUF_REGION_NODE_STRICT)
		pb_nodes_add(&nodes, style->node);

	if (region->size >= PB_LARGE_REGION)
		pb_parallel(steps, fill_step, &job);
	else
		for (size_t i = 0; i < steps; i++)
			fill_step(&job, i);

	region->filled = fill->filler;
	region->outrun = job.claims.refused && job.claims.granted;
	return job.claims.refused ? pb_room_fail(&job.claims.room, region->size) : 0;
}
