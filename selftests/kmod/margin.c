// SPDX-License-Identifier: GPL-2.0
/*
 * The module leaves the machine a margin, and counts towards it only what the kernel could use.
 * The guest is fresh, so that some of its memory can be taken offline.
 *
 * selftest: where=6.1,6.12,newest vm="--memory 768M --hardware none"
 */
#include <sys/sysinfo.h>

#include "fixture.h"

/* Half of the least margin: the kernel's figures lag. */
#define ENOUGH (16 * (long long)MIB)

/* Makes regions until one is refused, and returns the limit that it met. */
static unsigned int fill_machine(int device)
{
	struct pinbuf_ioc_create args = ARGS(create, .size = 8 * MIB);

	write_number(MAX_TOTAL, 2 * get_phys_pages() * PAGE);
	while (request(device, PINBUF_IOC_CREATE, &args) >= 0)
		;
	return args.refusal.limit;
}

static long long meminfo(const char *key)
{
	return number_after(read_text("/proc/meminfo"), key) * 1024;
}

static long long movable_zone(const char *key)
{
	return number_after(strstr(read_text("/proc/zoneinfo"), "Movable"), key) * (long long)PAGE;
}

TEST_F(pinbuf, pinned_pages_are_not_counted_on_to_go_to_swap)
{
	long long size = 96 * MIB, left;
	unsigned char *bytes = map_anonymous(size, MADV_HUGEPAGE);

	NEED_SYSTEM();
	NEED_DISK_DIR();
	ASSERT_GE(pin(self->device, bytes, size), 0);
	ASSERT_EQ(0, start_swap());

	EXPECT_EQ(PINBUF_REFUSED_MEMORY, fill_machine(self->device));
	left = meminfo("MemAvailable:") + meminfo("Active(anon):") + meminfo("Inactive(anon):") -
	       size;
	EXPECT_GE(left, ENOUGH);
	closefrom(self->device + 1);
	EXPECT_EQ(0, stop_swap());
}

TEST_F(pinbuf, pinned_cache_is_not_counted_on_to_be_dropped)
{
	long long size = 128 * MIB, too_much = get_phys_pages() * (long long)PAGE;

	NEED_SYSTEM();
	NEED_DISK_DIR();
	ASSERT_GE(pin_for_reading(self->device, map_hole(size), size), 0);
	EXPECT_EQ(PINBUF_REFUSED_MEMORY, fill_machine(self->device));
	EXPECT_GE(meminfo("MemAvailable:") - size, ENOUGH);
	EXPECT_EQ(-ENOMEM, pin_for_reading(self->device, map_hole(too_much), too_much));
	closefrom(self->device + 1);
}

TEST_F(pinbuf, a_pin_leaves_a_margin_where_there_is_swap)
{
	uint64_t size = get_phys_pages() * PAGE - 8 * MIB;
	struct pinbuf_ioc_pin args =
		ARGS(pin, .address = (uintptr_t)map_anonymous(size, MADV_HUGEPAGE), .size = size);

	NEED_SYSTEM();
	NEED_DISK_DIR();
	ASSERT_EQ(0, write_number(MAX_TOTAL, 2 * size));
	ASSERT_EQ(0, start_swap());

	EXPECT_EQ(-ENOMEM, request(self->device, PINBUF_IOC_PIN, &args));
	EXPECT_EQ(PINBUF_REFUSED_MEMORY, args.refusal.limit);
	munmap((void *)(uintptr_t)args.address, size);
	EXPECT_EQ(0, stop_swap());
}

TEST_F(pinbuf, locked_pages_are_pinned_within_the_margin)
{
	const uint64_t size = 16 * MIB;
	unsigned char *bytes = map_anonymous(size, MADV_NOHUGEPAGE);

	NEED_SYSTEM();
	NEED_DISK_DIR();
	ASSERT_EQ(0, start_swap());
	EXPECT_EQ(PINBUF_REFUSED_MEMORY, fill_machine(self->device));
	EXPECT_EQ(0, mlock(bytes, size));
	EXPECT_GE(pin(self->device, bytes, size), 0);
	closefrom(self->device + 1);
	EXPECT_EQ(0, stop_swap());
}

/* Returns whether that worked: a block that holds any of the kernel's own pages stays as it is. */
static bool online_block_as(int block, const char *state)
{
	char path[64];

	snprintf(path, sizeof(path), "/sys/devices/system/memory/memory%d/state", block);
	return !write_text(path, "offline") && !write_text(path, "%s", state);
}

TEST_F(pinbuf, the_movable_zone_is_no_part_of_the_margin)
{
	int block = 1;

	NEED_SYSTEM();
	while (block < 6 && !online_block_as(block, "online_movable"))
		block++;
	ASSERT_LT(block, 6);

	EXPECT_EQ(PINBUF_REFUSED_MEMORY, fill_machine(self->device));
	EXPECT_GE(movable_zone("nr_free_pages"), 2 * ENOUGH);
	EXPECT_GE(meminfo("MemAvailable:") - movable_zone("nr_free_pages"), ENOUGH);
	closefrom(self->device + 1);
	EXPECT_TRUE(online_block_as(block, "online_kernel"));
}

TEST_HARNESS_MAIN
