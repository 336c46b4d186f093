// SPDX-License-Identifier: MIT
/* Whether ten times the work takes about ten times the time and the metadata. */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <pinbuf/pinbuf.h>

#include "harness/bench.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PIECE 64
#define MOST 1000000

struct cost {
	double seconds, bytes;
};

struct work {
	const char *name, *title;
	/* Makes @count things, returns the metadata at that point, and frees them. */
	size_t (*run)(size_t count);
	size_t count;
};

static void *things[MOST];
static int file;

/* What malloc() has out, and the heaps' metadata that is mapped apart from it. */
static size_t metadata(void)
{
	struct pinbuf_stats stats = { .struct_size = sizeof(stats) };
	struct mallinfo2 system = mallinfo2();

	pinbuf_get_stats(NULL, &stats);
	return system.uordblks + system.hblkhd + stats.metadata_bytes;
}

static void *need(void *thing)
{
	if (!thing)
		bench_fail("%s", pinbuf_last_error());
	return thing;
}

static size_t live_blocks(size_t count)
{
	size_t bytes;

	for (size_t i = 0; i < count; i++)
		things[i] = need(pinbuf_malloc(PIECE * (1 + i % 8)));
	bytes = metadata();
	for (size_t i = 0; i < count; i++)
		pinbuf_free(things[i]);
	return bytes;
}

static size_t unref_all(size_t count)
{
	size_t bytes = metadata();

	for (size_t i = 0; i < count; i++)
		pinbuf_unref(things[i]);
	return bytes;
}

static size_t regions(size_t count)
{
	for (size_t i = 0; i < count; i++)
		things[i] = need(pinbuf_new_region(1, NULL));
	return unref_all(count);
}

/* What each block leaves of its region is of no use to the next, which must look past it. */
static size_t heap_regions(size_t count)
{
	struct pinbuf_heap *heap = need(pinbuf_heap_create(&(struct pinbuf_heap_opts){
		sizeof(struct pinbuf_heap_opts), .max_region = 3 * (size_t)getpagesize() }));
	size_t bytes;

	for (size_t i = 0; i < count; i++)
		need(pinbuf_heap_alloc(heap, 1 << 16, 1));
	bytes = metadata();
	pinbuf_heap_destroy(heap, NULL, NULL);
	return bytes;
}

static int attach(void *context, const struct pinbuf_region_info *region, uint64_t *cookie)
{
	return 0;
}

/* Half of the 20 regions come before the hooks, and half after. */
static size_t hooks(size_t count)
{
	struct pinbuf *bufs[20];
	size_t bytes;

	for (size_t i = 0; i < COUNT(bufs); i++) {
		for (size_t j = 0; i == COUNT(bufs) / 2 && j < count; j++)
			things[j] = need(pinbuf_hook_add(
				pinbuf_default_heap(PINBUF_MEMORY_SHARED),
				&(struct pinbuf_hook_ops){ sizeof(struct pinbuf_hook_ops),
							   .attach = attach }));
		bufs[i] = need(pinbuf_new_region(1, NULL));
	}
	bytes = metadata();
	for (size_t i = 0; i < count; i++)
		pinbuf_hook_remove(things[i]);
	for (size_t i = 0; i < COUNT(bufs); i++)
		pinbuf_unref(bufs[i]);
	return bytes;
}

/* Each key gets a pool, and some outgrow it while a block is still pending there. */
static size_t scratch_keys(size_t count)
{
	size_t bytes;

	for (size_t i = 0; i < count; i++) {
		pinbuf_free(need(pinbuf_scratch_alloc_keyed(&things[i], 0, PIECE)));
		things[i] = need(pinbuf_scratch_alloc_keyed(&things[i], 0, PIECE));
		for (int round = 0; i % 8 == 0 && round < 260; round++)
			pinbuf_free(need(pinbuf_scratch_alloc_keyed(&things[i], 0, 20000)));
	}
	bytes = metadata();
	for (size_t i = 0; i < count; i++)
		pinbuf_free(things[i]);
	return bytes;
}

static size_t ranges(size_t count)
{
	static struct pinbuf_file_range wanted[MOST];
	static struct pinbuf *bufs[MOST];

	for (size_t i = 0; i < count; i++)
		wanted[i] = (struct pinbuf_file_range){ i * 7919 % count * 2 * PIECE, PIECE };
	if (pinbuf_load_ranges_fd(file, wanted, count, bufs, NULL))
		need(NULL);
	for (size_t i = 0; i < count; i++)
		things[i] = bufs[i];
	return unref_all(count);
}

static size_t copy_steps(size_t count)
{
	static struct iovec dst[MOST], src[MOST];
	static char from[MOST * 2], to[MOST * 2];
	struct pinbuf_plan *plan;
	size_t bytes;

	for (size_t i = 0; i < count; i++) {
		dst[i] = (struct iovec){ to + i * 7919 % count * 2, 1 };
		src[i] = (struct iovec){ from + i * 104729 % count * 2, 1 };
	}
	plan = need(pinbuf_plan_new(dst, count, src, count, count, NULL));
	if (pinbuf_plan_count(plan) != count || pinbuf_plan_run(plan))
		bench_fail("the plan is wrong");
	bytes = metadata();
	pinbuf_plan_unref(plan);
	return bytes;
}

static struct cost cost_of(const struct work *work, size_t count)
{
	double start, before;
	struct cost cost;

	pinbuf_trim();
	before = (double)metadata();
	start = bench_now();
	cost.bytes = (double)work->run(count) - before;
	cost.seconds = bench_now() - start;
	return cost;
}

static double time_ratio(void *context)
{
	const struct work *work = context;

	return cost_of(work, work->count * 10).seconds / cost_of(work, work->count).seconds;
}

static double metadata_ratio(void *context)
{
	const struct work *work = context;

	return cost_of(work, work->count * 10).bytes / cost_of(work, work->count).bytes;
}

static void run_row(struct work *work, const char *what, double (*ratio)(void *context))
{
	char name[64], title[128];

	snprintf(name, sizeof(name), "scaling/%s-%s", work->name, what);
	snprintf(title, sizeof(title), "The %s of %zu %s over that of %zu", what, work->count * 10,
		 work->title, work->count);
	bench_run(&(struct bench_row){
		.name = name,
		.title = title,
		.unit = "x",
		.rounds = 3,
		.at_most = 15,
		.entries = { { .name = "pinbuf", .run = ratio, .context = work } },
	});
}

int main(int argc, char **argv)
{
	static struct work works[] = {
		{ "blocks", "live blocks", live_blocks, MOST / 10 },
		{ "regions", "regions", regions, 1000 },
		{ "spans", "regions of one heap", heap_regions, 1600 },
		{ "hooks", "hooks on 20 regions", hooks, 1000 },
		{ "keys", "scratch keys", scratch_keys, 2000 },
		{ "ranges", "ranges in a load", ranges, 10000 },
		{ "steps", "copy steps", copy_steps, MOST / 10 },
	};

	bench_init(argc, argv);
	file = memfd_create("ranges", MFD_CLOEXEC);
	if (file < 0 || ftruncate(file, (off_t)MOST * 2 * PIECE))
		bench_fail("cannot make a file");
	for (struct work *work = works; work < works + COUNT(works); work++) {
		run_row(work, "time", time_ratio);
		run_row(work, "metadata", metadata_ratio);
	}
	return 0;
}
