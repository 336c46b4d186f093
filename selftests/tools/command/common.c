// SPDX-License-Identifier: GPL-2.0
/* The helpers that other tests rely on. */
#include "common/test.h"

TEST(pattern_is_one_stream_at_any_offset)
{
	char data[100];

	test_fill(data, sizeof(data), 3);
	for (size_t offset = 0; offset < sizeof(data); offset++)
		EXPECT_EQ(sizeof(data) - offset,
			  test_matching(data + offset, sizeof(data) - offset, 3 + offset));
}

TEST(pattern_check_finds_any_changed_byte)
{
	char data[100];

	for (size_t changed = 0; changed < sizeof(data); changed++) {
		test_fill(data, sizeof(data), 5);
		data[changed] ^= 1;
		EXPECT_EQ(changed, test_matching(data, sizeof(data), 5));
	}
}

TEST(random_sizes_reach_both_bounds_and_no_further)
{
	size_t least = SIZE_MAX, most = 0;
	uint64_t state = test_seed();

	for (int i = 0; i < 10000; i++) {
		size_t size = test_random_size(&state, 3, 100);

		least = size < least ? size : least;
		most = size > most ? size : most;
	}
	EXPECT_EQ(3, least);
	EXPECT_EQ(100, most);
}

TEST(file_holds_the_pattern)
{
	static char data[KiB(100)];
	FILE *file = fopen(test_file(70001, 9), "re");

	ASSERT_NE(NULL, file);
	EXPECT_EQ(70001, fread(data, 1, sizeof(data), file));
	EXPECT_EQ(70001, test_matching(data, 70001, 9));
	fclose(file);
}

TEST(ordinary_user_locks_only_up_to_the_limit)
{
	ASSERT_EQ(0, test_become_user(KiB(64)));
	EXPECT_TRUE(test_can_lock(KiB(64)));
	EXPECT_FALSE(test_can_lock(MiB(1)));
}

TEST_HARNESS_MAIN
