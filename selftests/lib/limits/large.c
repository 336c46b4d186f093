// SPDX-License-Identifier: GPL-2.0
/* Many regions, many blocks and large regions. An emulated guest would take minutes for these. */
/* selftest: where=host */
#include "support/caps.h"

#define PAST_4_GIB (GiB(4) + MiB(2) + 1)
#define SPARE_MAPPINGS 90
/* For each region: a label, and an io_uring. */
#define URING_MAPPINGS (test_uses_uring() ? 2 : 0)

static struct pinbuf *new_region(size_t size, bool shared)
{
	return pinbuf_new_region(size, OPTS(pinbuf_region_opts,
					    .memory = shared ? PINBUF_MEMORY_SHARED :
							       PINBUF_MEMORY_PRIVATE));
}

TEST(ten_thousand_regions_live_under_1024_descriptors)
{
	static struct pinbuf *bufs[10000];

	cap(ARRAY_SIZE(bufs) * (2 + URING_MAPPINGS) * PAGE);
	set_soft_limit(RLIMIT_NOFILE, 1024);
	for (size_t i = 0; i < ARRAY_SIZE(bufs); i++) {
		bufs[i] = new_region(8, i % 2);
		filled(pinbuf_data(bufs[i]), 8, i);
	}
	EXPECT_EQ(ARRAY_SIZE(bufs), stats_of(NULL).regions);
	for (size_t i = 0; i < ARRAY_SIZE(bufs); i++) {
		ASSERT_TRUE(is_intact(pinbuf_data(bufs[i]), 8, i));
		pinbuf_unref(bufs[i]);
	}
	EXPECT_EQ(0, held_bytes());
}

TEST(a_million_blocks_live_at_once)
{
	static size_t *blocks[1000000];

	cap(ARRAY_SIZE(blocks) * 128);
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++) {
		blocks[i] = pinbuf_malloc(64);
		ASSERT_NE(NULL, blocks[i]);
		*blocks[i] = i;
	}
	EXPECT_EQ(ARRAY_SIZE(blocks), stats_of(NULL).live_blocks);
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		ASSERT_TRUE(*blocks[i] == i && !pinbuf_free(blocks[i]));
	pinbuf_trim();
	EXPECT_EQ(0, held_bytes());
}

/* Its two ends are 4 GiB apart, so an offset of 32 bits would confuse them. */
static bool works_to_its_end(char *data)
{
	filled(data, MiB(2), 0);
	filled(data + GiB(4), PAST_4_GIB - GiB(4), GiB(4));
	return is_intact(data, MiB(2), 0) &&
	       is_intact(data + GiB(4), PAST_4_GIB - GiB(4), GiB(4)) &&
	       block_at(data + PAST_4_GIB - 1).base == data && block_at(data).size == PAST_4_GIB &&
	       region_at(data + PAST_4_GIB - 1).base == data &&
	       (getenv("PINBUF_REQUIRE") || block_at(data).guarantee == test_guarantee());
}

#define NEED_4_GIB() \
	NEED(sysconf(_SC_PHYS_PAGES) * PAGE > GiB(4) + MiB(512), "needs more than 4 GiB of memory")

TEST(a_shared_region_of_more_than_4_gib_works_to_its_end)
{
	struct pinbuf *buf;

	NEED_4_GIB();
	cap(PAST_4_GIB);
	buf = new_region(PAST_4_GIB, true);
	EXPECT_TRUE(works_to_its_end(pinbuf_data(buf)));
	pinbuf_unref(buf);
	EXPECT_EQ(0, held_bytes());
}

TEST(a_private_block_of_more_than_4_gib_works_to_its_end)
{
	char *block;

	NEED_4_GIB();
	cap(PAST_4_GIB + PAST_4_GIB / 4);
	block = pinbuf_malloc(PAST_4_GIB);
	EXPECT_TRUE(works_to_its_end(block));
	EXPECT_EQ(0, pinbuf_free(block));
	pinbuf_trim();
	EXPECT_EQ(0, held_bytes());
}

/* Takes all the mappings that the kernel allows, but for SPARE_MAPPINGS. */
static void use_up_mappings(void)
{
	size_t most = number_in("/proc/sys/vm/max_map_count"), taken = 0;
	char *pages = mmap(NULL, (most + 2) * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(pages != MAP_FAILED);
	while (!mprotect(pages + (taken + 1) * PAGE, PAGE, PROT_READ))
		taken += 2;
	CHECK(!munmap(pages + (taken - SPARE_MAPPINGS) * PAGE, SPARE_MAPPINGS * PAGE));
}

enum taker {
	SHARED_REGION,
	PRIVATE_REGION,
	SHARED_HEAP,
	PRIVATE_HEAP,
	FILE_MAP,
	TAKERS
};

static struct pinbuf *take(enum taker taker, struct pinbuf_heap *heaps[2], const char *path)
{
	if (taker == FILE_MAP)
		return pinbuf_load(path, 0, 1, OPTS(pinbuf_load_opts, .mode = PINBUF_FILE_MAP));
	if (taker >= SHARED_HEAP)
		return pinbuf_new(KiB(64), OPTS(pinbuf_opts, .heap = heaps[taker - SHARED_HEAP]));
	return new_region(1, taker == SHARED_REGION);
}

TEST(regions_and_maps_go_on_until_max_map_count)
{
	static const size_t mappings_each[TAKERS] = { 1, 2, 2, 3, 1 };
	struct pinbuf_heap *heaps[] = {
		pinbuf_heap_create(OPTS(pinbuf_heap_opts, .memory = PINBUF_MEMORY_SHARED,
					.max_region = KiB(64))),
		pinbuf_heap_create(OPTS(pinbuf_heap_opts, .memory = PINBUF_MEMORY_PRIVATE,
					.max_region = KiB(64))),
	};
	const char *path = test_file(1, 0);
	struct pinbuf *bufs[2 * SPARE_MAPPINGS];

	use_up_mappings();
	cap(MiB(64));
	for (enum taker taker = 0; taker < TAKERS; taker++) {
		size_t each = mappings_each[taker] + (taker == FILE_MAP ? 0 : URING_MAPPINGS);
		size_t count = 0;

		while (count < ARRAY_SIZE(bufs) && (bufs[count] = take(taker, heaps, path)))
			count++;
		/* The registry's metadata and libc take a few. */
		EXPECT_GE(count, (SPARE_MAPPINGS - 12) / each);
		EXPECT_REFUSAL(ENOMEM, "vm.max_map_count", error_of(take(taker, heaps, path)));
		while (count)
			pinbuf_unref(bufs[--count]);
		pinbuf_trim();
		EXPECT_EQ(0, held_bytes());
	}
}

TEST_HARNESS_MAIN
