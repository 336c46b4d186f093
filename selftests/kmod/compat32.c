// SPDX-License-Identifier: GPL-2.0
/* Each request from a 32-bit program. build.mk compiles this one with -m32, and links no library. */
/* selftest: where=device,guest */
#include "common/test.h"
#include "system.h"

static int device;

#define NEED_32_BIT_DEVICE()                               \
	do {                                               \
		NEED(sizeof(void *) == 4, "needs -m32");   \
		device = open(PINBUF_DEVICE_PATH, O_RDWR); \
		NEED(device >= 0, "needs /dev/pinbuf");    \
	} while (0)

TEST(a_region_is_created_aligned_and_mapped_by_huge_entries)
{
	struct pinbuf_ioc_create args =
		ARGS(create, .size = 2 * HUGE_PAGE + 1, .alignment = 64 * MIB, .name = "narrow");
	struct pinbuf_ioc_info info;
	unsigned char *bytes;
	int fd;

	NEED_32_BIT_DEVICE();
	fd = request(device, PINBUF_IOC_CREATE, &args);
	info = info_of(fd);
	EXPECT_EQ(2 * HUGE_PAGE + PAGE, args.size);
	EXPECT_EQ(args.size, info.size);
	EXPECT_STREQ("narrow", info.name);
	EXPECT_GE(counters(device).user_bytes, info.size);

	bytes = map(fd, info.size);
	ASSERT_NE(NULL, bytes);
	EXPECT_EQ(0, (uintptr_t)bytes % args.alignment);
	memset(bytes, 7, info.size);
	EXPECT_EQ(2 * HUGE_PAGE, smaps_bytes(bytes, "FilePmdMapped:"));
	EXPECT_EQ(info.id, info_of(find(device, bytes + HUGE_PAGE)).id);
	EXPECT_EQ(7, *map(export_part(fd, 2 * HUGE_PAGE, PAGE), PAGE));
	EXPECT_EQ(7, *map_as(read_only(fd), PAGE, PAGE, PROT_READ, MAP_SHARED));
}

TEST(a_mapping_of_the_device_is_aligned_to_huge_pages)
{
	NEED_32_BIT_DEVICE();
	for (int i = 0; i < 3; i++) {
		unsigned char *bytes = map(device, HUGE_PAGE + PAGE);

		ASSERT_NE(NULL, bytes);
		bytes[0] = 1;
		EXPECT_EQ(HUGE_PAGE, smaps_bytes(bytes, "FilePmdMapped:"));
	}
}

TEST(a_pin_has_the_extent_that_pagemap_shows)
{
	unsigned char *bytes = map_anonymous(PAGE, MADV_NOHUGEPAGE);
	struct pinbuf_ioc_extent extent = {};
	uint64_t *frames;

	NEED_32_BIT_DEVICE();
	NEED_ROOT();
	ASSERT_EQ(1, extents(pin(device, bytes, PAGE), 5, 10, &extent, 1));
	frames = frames_of(bytes, PAGE);
	EXPECT_EQ(frames[0] * PAGE + 5, extent.address);
	EXPECT_EQ(10, extent.size);
	free(frames);
}

TEST(values_past_32_bits_are_not_cut_short)
{
	struct pinbuf_ioc_create args = ARGS(create, .size = (1ULL << 60) + PAGE);
	uint64_t address;

	NEED_32_BIT_DEVICE();
	EXPECT_EQ(-EFBIG, request(device, PINBUF_IOC_CREATE, &args));
	EXPECT_EQ(counters(device).max_region_bytes, args.refusal.value);
	EXPECT_GT(args.refusal.value, 4 * GIB);

	EXPECT_EQ(-EINVAL, fill(create_empty(device, PAGE), 0, 4 * GIB + PAGE));
	EXPECT_EQ(0, fill(create_empty(device, PAGE), 0, PAGE));

	address = 4 * GIB + (uintptr_t)map(device, PAGE);
	EXPECT_EQ(-ENOENT, request(device, PINBUF_IOC_FIND, &ARGS(find, .address = address)));
}

TEST_HARNESS_MAIN
