// SPDX-License-Identifier: GPL-2.0
/*
 * With the module unloaded, compaction moves locked pages and none of those that are called pinned.
 * selftest: where=guest
 */
#include "system.h"

#define ROUNDS 32
#define SIZE KiB(128)
#define PAGES (ROUNDS * SIZE / PAGE)
#define HOLE (6 * SIZE)

enum {
	SHARED,
	PRIVATE,
	IN_PLACE,
	CONTROL,
	KINDS
};

static struct sample {
	char *start;
	uint64_t *frames;
} samples[KINDS][ROUNDS];

/* Between them lie holes, which invite compaction. */
static void lay_out(void)
{
	char *holes = map_pages(ROUNDS * HOLE / PAGE);

	CHECK(!madvise(holes, ROUNDS * HOLE, MADV_NOHUGEPAGE));
	for (int i = 0; i < ROUNDS; i++) {
		samples[SHARED][i].start = pinbuf_data(new_region(SIZE, PINBUF_MEMORY_SHARED));
		samples[PRIVATE][i].start = pinbuf_data(new_region(SIZE, PINBUF_MEMORY_PRIVATE));
		samples[IN_PLACE][i].start = map_pages(SIZE / PAGE);
		samples[CONTROL][i].start = map_pages(SIZE / PAGE);
		CHECK(!pinbuf_pin(samples[IN_PLACE][i].start, SIZE));
		CHECK(!mlock(samples[CONTROL][i].start, SIZE));
		for (size_t at = 0; at < HOLE; at += PAGE)
			holes[i * HOLE + at] = 1;
		for (int kind = 0; kind < KINDS; kind++)
			samples[kind][i].frames = frames_of(samples[kind][i].start, SIZE);
	}
	munmap(holes, ROUNDS * HOLE);
}

static size_t count_moved(int kind)
{
	size_t moved = 0;

	for (struct sample *sample = samples[kind]; sample < samples[kind] + ROUNDS; sample++) {
		/* Moving a page starts with unmapping it, and fails only after that. */
		memset(sample->start, 1, SIZE);
		moved += pages_moved(sample->start, SIZE, sample->frames);
	}
	return moved;
}

static bool an_eighth_of_the_control_has_moved(const void *unused)
{
	return count_moved(CONTROL) >= PAGES / 8;
}

FIXTURE(unloaded){};

FIXTURE_SETUP(unloaded)
{
	NEED(test_uses_uring(), "needs the uring back end");
	NEED_SYSTEM();
	ASSERT_TRUE(EVENTUALLY(!unload_module("pinbuf")));
}

FIXTURE_TEARDOWN_PARENT(unloaded)
{
	EXPECT_EQ(0, load_module("pinbuf", ""));
}

TEST_F(unloaded, compaction_moves_locked_pages_but_not_ours)
{
	unsetenv("PINBUF_BACKEND");
	setenv("PINBUF_REQUIRE", "pinned", 1);
	ASSERT_EQ(0, prepare_compaction());
	lay_out();
	ASSERT_EQ(0, compact_until(an_eighth_of_the_control_has_moved, NULL));
	TH_LOG("%zu of the control's %zu pages moved", count_moved(CONTROL), PAGES);
	EXPECT_GT(count_moved(CONTROL), 0);
	for (int kind = 0; kind < CONTROL; kind++) {
		EXPECT_EQ(PINBUF_PINNED, block_at(samples[kind][0].start).guarantee);
		EXPECT_EQ(0, count_moved(kind));
	}
}

TEST_HARNESS_MAIN
