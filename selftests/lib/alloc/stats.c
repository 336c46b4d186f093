// SPDX-License-Identifier: GPL-2.0
/* Statistics, as a struct and as JSON. */
#include <regex.h>

#include "common/library.h"

TEST(a_heaps_figures_are_exact_on_one_thread)
{
	struct pinbuf_heap *heap = pinbuf_heap_create(OPTS(pinbuf_heap_opts, .limit = MiB(1)));
	void *small = pinbuf_heap_alloc(heap, 0, 100), *large = pinbuf_heap_alloc(heap, 0, 50000);
	struct pinbuf_stats stats;

	ASSERT_EQ(small, pinbuf_realloc(small, 110));
	pinbuf_free(large);
	pinbuf_free(large);
	pinbuf_heap_alloc(heap, 0, MiB(1));
	stats = stats_of(heap);
	EXPECT_EQ(110, stats.live_bytes);
	EXPECT_EQ(50110, stats.peak_live_bytes);
	EXPECT_EQ(MiB(1), stats.held_bytes);
	EXPECT_EQ(0, stats.idle_bytes);
	EXPECT_GT(stats.metadata_bytes, 0);
	EXPECT_EQ(1, stats.live_blocks);
	EXPECT_EQ(1, stats.regions);
	EXPECT_EQ(2, stats.allocations);
	EXPECT_EQ(1, stats.frees);
	EXPECT_EQ(1, stats.failures);

	pinbuf_free(small);
	pinbuf_trim();
	EXPECT_EQ(0, stats_of(heap).held_bytes);
	EXPECT_EQ(MiB(1), stats_of(heap).peak_held_bytes);
	EXPECT_EQ(-EINVAL, pinbuf_get_stats(heap, NULL));
}

TEST(the_process_sums_its_heaps_and_remembers_those_that_are_gone)
{
	struct pinbuf_heap *heap = pinbuf_heap_create(NULL);

	EXPECT_EQ(0, stats_of(NULL).allocations);
	pinbuf_malloc(1);
	pinbuf_new_region(20, NULL);
	pinbuf_heap_alloc(heap, 0, 300);
	EXPECT_EQ(321, stats_of(NULL).live_bytes);
	EXPECT_EQ(MiB(4) + PAGE, held_bytes());
	pinbuf_heap_destroy(heap, NULL, NULL);
	EXPECT_EQ(21, stats_of(NULL).live_bytes);
	EXPECT_EQ(3, stats_of(NULL).allocations);
	EXPECT_EQ(2, stats_of(NULL).live_blocks);
	EXPECT_EQ(MiB(4) + PAGE, stats_of(NULL).peak_held_bytes);
}

#define ROUNDS 3000

static _Atomic(void *) passed;

static void *pass_blocks(void *number)
{
	for (int i = 0; i < ROUNDS; i++) {
		CHECK(!pinbuf_free(atomic_exchange(&passed, pinbuf_malloc(1000))));
		if (!(i % 300))
			CHECK(stats_of(NULL).live_bytes <= 6000);
	}
	return NULL;
}

TEST(no_count_is_lost_between_threads)
{
	on_threads(3, pass_blocks);
	EXPECT_EQ(3 * ROUNDS, stats_of(NULL).allocations);
	EXPECT_EQ(1, stats_of(NULL).live_blocks);
	EXPECT_EQ(1000, stats_of(NULL).live_bytes);
}

/* The grammar of the JSON that is promised, which is regular as its depth is fixed. */
#define STRING "\"([^\"\\\\\x01-\x1f]|\\\\[\"\\\\])*\""
#define MEMBER STRING ":(0|[1-9][0-9]*|" STRING ")"
#define MEMBERS MEMBER "(," MEMBER ")*"
#define OBJECT "\\{" MEMBERS "\\}"
#define PROCESS "\\{" MEMBERS ",\"heaps\":\\[" OBJECT "(," OBJECT ")*\\],\"scratch\":" OBJECT "\\}"

static void check_json(struct pinbuf_heap *heap, const char *part)
{
	char *json = pinbuf_stats_json(heap);
	regex_t grammar;

	CHECK(!regcomp(&grammar, heap ? "^" OBJECT "$" : "^" PROCESS "$",
		       REG_EXTENDED | REG_NOSUB));
	if (regexec(&grammar, json, 0, NULL, 0) || !strstr(json, part)) {
		fprintf(stderr, "# malformed, or without %s: %s\n", part, json);
		_exit(KSFT_FAIL);
	}
	regfree(&grammar);
	free(json);
}

TEST(json_has_the_figures_of_the_structs)
{
	check_json(NULL, "{\"live_bytes\":0,");
	pinbuf_new(1234, NULL);
	pinbuf_scratch_alloc(0, 55);
	check_json(pinbuf_default_heap(PINBUF_MEMORY_SHARED),
		   "\"memory\":\"shared\",\"live_bytes\":1234,");
	check_json(NULL, "\"outside_bytes\":55,");
}

TEST(json_stays_valid_whatever_a_heap_is_called)
{
	static const char *const names[][2] = {
		{ "a\",\"b\\", "\"name\":\"a\\\",\\\"b\\\\\"," },
		{ "\n\x1b[2J%s", "\"name\":\"??[2J%s\"," },
		{ "\xff\xc0\x80\xed\xa0\x80\xc3\xa9", "\"name\":\"??????\xc3\xa9\"," },
		/* The cut falls inside a character. */
		{ "012345678901234567890123456789\xc3\xa9", "6789\"," },
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		check_json(pinbuf_heap_create(OPTS(pinbuf_heap_opts, .name = names[i][0])),
			   names[i][1]);
	check_json(NULL, names[0][1]);
}

TEST_HARNESS_MAIN
