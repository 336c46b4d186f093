// SPDX-License-Identifier: GPL-2.0
/* Sizes as people type them. */
#include "common/library.h"

TEST(spellings_give_exact_bytes)
{
	static const struct {
		const char *text;
		uint64_t bytes;
	} cases[] = {
		{ "4096", 4096 },
		{ "4k", 4096 },
		{ "4K", 4096 },
		{ "4KB", 4096 },
		{ "4KiB", 4096 },
		{ "4 kib", 4096 },
		{ "0x1000", 4096 },
		{ " \t4k\r\n", 4096 },
		{ "4096 B", 4096 },
		{ "0", 0 },
		{ "010", 10 },
		{ "0XfF", 255 },
		{ "0x10m", 16 << 20 },
		{ "1.5g", 3ULL << 29 },
		{ ".5k", 512 },
		{ "0.001k", 1 },
		{ "2t", 2ULL << 40 },
		{ "3P", 3ULL << 50 },
		{ "15e", 15ULL << 60 },
		{ "15.99999999999999999999999e", UINT64_MAX },
		{ "18446744073709551615", UINT64_MAX },
		{ "8Gi", 8ULL << 30 },
		{ "infinity", PINBUF_UNLIMITED },
		{ "-1", PINBUF_UNLIMITED },
		{ "unlimited", PINBUF_UNLIMITED },
		{ " Unlimited ", PINBUF_UNLIMITED },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		uint64_t bytes = 7;

		EXPECT_EQ(0, pinbuf_parse_size(cases[i].text, NULL, &bytes));
		EXPECT_EQ(cases[i].bytes, bytes)
		TH_LOG("for \"%s\"", cases[i].text);
	}
}

static void check_refused(const char *text, int code)
{
	uint64_t bytes = 7;

	CHECK(pinbuf_parse_size(text, "--limit", &bytes) == -code);
	CHECK(errno == code && bytes == 7);
	CHECK(error_says("--limit") && error_says(text));
}

TEST(what_is_no_size_is_refused_by_name)
{
	static const char *const texts[] = {
		"-2",  "4x",  "1,5g", "",	" ",	"k",	       "+4",
		"1.5", "1.k", ".",    "1.5.2k", "0x",	"0xg",	       "0x1.8k",
		"1e3", "-1k", "4kk",  "4 096",	"4k b", "unlimited k",
	};
	uint64_t bytes;

	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		check_refused(texts[i], EINVAL);
	EXPECT_EQ(-EINVAL, pinbuf_parse_size(NULL, NULL, &bytes));
	EXPECT_EQ(-EINVAL, pinbuf_parse_size("1", NULL, NULL));
}

TEST(sizes_past_64_bits_are_refused_by_name)
{
	check_refused("18446744073709551616", ERANGE);
	check_refused("0x10000000000000000", ERANGE);
	check_refused("16e", ERANGE);
	check_refused("17179869184g", ERANGE);
}

TEST(random_fractions_round_down)
{
	uint64_t random = test_seed();

	for (int i = 0; i < 2000; i++) {
		uint64_t whole = test_random_below(&random, 100000);
		uint64_t millionths = test_random_below(&random, 1000000);
		int unit = (int)test_random_below(&random, 4);
		int shift = 10 * (unit + 1);
		uint64_t bytes;
		char text[32];

		snprintf(text, sizeof(text), "%ju.%06ju%c", (uintmax_t)whole, (uintmax_t)millionths,
			 "kmgt"[unit]);
		ASSERT_EQ(0, pinbuf_parse_size(text, NULL, &bytes));
		ASSERT_EQ((whole << shift) + (millionths << shift) / 1000000, bytes);
	}
}

TEST_HARNESS_MAIN
