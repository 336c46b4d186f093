// SPDX-License-Identifier: GPL-2.0
/* Sizes and offsets past 32 bits. These need a larger guest than the usual one. */
/* selftest: where=device,6.1,6.12,newest vm="--memory 5G --hardware none" */
#include "fixture.h"

#define SIZE (4 * GIB + HUGE_PAGE + PAGE)

TEST_F(pinbuf, a_region_of_more_than_4_gib_works_to_its_end)
{
	struct pinbuf_ioc_find args = ARGS(find);
	unsigned char *bytes;
	int fd;

	NEED_SYSTEM();
	NEED(self->before.max_total_bytes > SIZE, "needs more than 4 GiB of memory");
	fd = create(self->device, SIZE);
	bytes = map(fd, SIZE);
	ASSERT_NE(NULL, bytes);
	EXPECT_EQ(SIZE, info_of(fd).size);
	EXPECT_EQ(SIZE, RISE(total_bytes));

	for (uint64_t at = 0; at < SIZE; at += HUGE_PAGE)
		stamp(bytes + at, PAGE, at / PAGE);
	for (uint64_t at = 0; at < SIZE; at += HUGE_PAGE)
		ASSERT_TRUE(stamped(bytes + at, PAGE, at / PAGE));

	EXPECT_TRUE(
		stamped(map_as(fd, 4 * GIB, PAGE, PROT_READ, MAP_SHARED), PAGE, 4 * GIB / PAGE));
	EXPECT_TRUE(
		stamped(map(export_part(fd, 0, SIZE), SIZE) + SIZE - PAGE, PAGE, SIZE / PAGE - 1));
	EXPECT_EQ(1, extents(fd, SIZE - PAGE, PAGE, NULL, 0));
	args.address = (uintptr_t)bytes + SIZE - 1;
	EXPECT_GE(request(self->device, PINBUF_IOC_FIND, &args), 0);
	EXPECT_EQ(SIZE - 1, args.offset);
}

TEST_HARNESS_MAIN
