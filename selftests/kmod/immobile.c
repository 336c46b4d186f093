// SPDX-License-Identifier: GPL-2.0
/* Compaction and swap move a control, and no page of a region or a pin beside it. */
#include "fixture.h"

#define HUGE_SIZE (128 * MIB)
#define SIZE (8 * MIB)
#define HOLE_PAGES 6

enum {
	HUGE_REGION,
	SMALL_REGIONS,
	PINNED,
	CONTROL,
	NR_AREAS
};

struct area {
	unsigned char *start;
	uint64_t size;
	uint64_t *frames;
};

/* Regions just too small for a huge page, side by side. */
static void map_small_regions(int device, unsigned char *start, uint64_t size)
{
	for (uint64_t at = 0; at < size; at += HUGE_PAGE / 2)
		if (mmap(start + at, HUGE_PAGE / 2, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
			 device, 0) == MAP_FAILED)
			abort();
}

/* The pinned pages and the control are interleaved with holes, which invites compaction. */
static int lay_out(int device, struct area areas[NR_AREAS])
{
	unsigned char *holes = map_anonymous(HOLE_PAGES * SIZE, MADV_NOHUGEPAGE);
	int fd;

	areas[HUGE_REGION] = (struct area){ .start = map(device, HUGE_SIZE), .size = HUGE_SIZE };
	for (int i = SMALL_REGIONS; i < NR_AREAS; i++)
		areas[i] = (struct area){ .start = map_anonymous(SIZE, MADV_NOHUGEPAGE),
					  .size = SIZE };
	map_small_regions(device, areas[SMALL_REGIONS].start, SIZE);
	for (uint64_t page = PAGE, at = 0; at < SIZE; at += page) {
		areas[PINNED].start[at] = areas[CONTROL].start[at] = 1;
		stamp(holes + HOLE_PAGES * at, HOLE_PAGES * page, 0);
	}
	munmap(holes, HOLE_PAGES * SIZE);

	fd = pin(device, areas[PINNED].start, SIZE);
	for (int i = 0; i < NR_AREAS; i++) {
		stamp(areas[i].start, areas[i].size, i);
		areas[i].frames = frames_of(areas[i].start, areas[i].size);
	}
	return fd;
}

/* Counts the pages that are absent or in another frame now. */
static size_t count_moved(const struct area *area)
{
	return pages_moved(area->start, area->size, area->frames);
}

static bool an_eighth_has_moved(const void *area)
{
	return count_moved(area) >= SIZE / PAGE / 8;
}

static void expect_only_the_control_moved(struct __test_metadata *_metadata,
					  struct area areas[NR_AREAS])
{
	size_t moved = count_moved(&areas[CONTROL]);

	TH_LOG("%zu of the control's %zu pages moved", moved, (size_t)(SIZE / PAGE));
	EXPECT_GT(moved, 0);
	for (int i = 0; i < CONTROL; i++) {
		/* Moving a page starts with unmapping it, and fails only after that. */
		EXPECT_TRUE(stamped(areas[i].start, areas[i].size, i));
		EXPECT_EQ(0, count_moved(&areas[i]));
	}
	for (int i = 0; i < NR_AREAS; i++)
		free(areas[i].frames);
}

TEST_F(pinbuf, compaction_moves_locked_pages_but_not_ours)
{
	struct area areas[NR_AREAS];

	NEED_SYSTEM();
	ASSERT_EQ(0, prepare_compaction());
	ASSERT_GE(lay_out(self->device, areas), 0);
	ASSERT_EQ(0, mlock(areas[CONTROL].start, SIZE));
	ASSERT_EQ(0, compact_until(an_eighth_has_moved, &areas[CONTROL]));
	expect_only_the_control_moved(_metadata, areas);
}

TEST_F(pinbuf, swap_takes_ordinary_pages_but_not_ours)
{
	struct area areas[NR_AREAS];

	NEED_SYSTEM();
	NEED_DISK_DIR();
	ASSERT_EQ(0, join_cgroup(GIB));
	ASSERT_GE(lay_out(self->device, areas), 0);
	ASSERT_EQ(0, start_swap());

	/* Asked for everything, reclaim takes what it can and then gives up. */
	EXPECT_EQ(-EAGAIN, write_number(CGROUP "/memory.reclaim", GIB));
	for (int i = 0; i < NR_AREAS; i++)
		madvise(areas[i].start, areas[i].size, MADV_PAGEOUT);
	EXPECT_GT(smaps_bytes(areas[CONTROL].start, "Swap:"), 0);
	expect_only_the_control_moved(_metadata, areas);

	munmap(areas[CONTROL].start, SIZE);
	EXPECT_EQ(0, stop_swap());
}

TEST_HARNESS_MAIN
