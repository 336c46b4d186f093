// SPDX-License-Identifier: GPL-2.0
/*
 * The limits of cgroup v1, which of our guests only Linux 6.1 has. The memory controller changes
 * hands only while it is unused, and does not come back, so the guest is this program's alone.
 *
 * selftest: where=6.1 vm="--memory 512M --hardware none"
 */
#include <sys/mount.h>

#include "shortage.h"

#define MOUNT "/sys/fs/cgroup/memory"

static void switch_to_version_1(void)
{
	if (!access(MOUNT, F_OK))
		return;
	CHECK(!write_text("/sys/fs/cgroup/cgroup.subtree_control", "-memory"));
	CHECK(!mount("none", "/sys/fs/cgroup", "tmpfs", 0, NULL) && !mkdir(MOUNT, 0755));
	CHECK(EVENTUALLY(!mount("none", MOUNT, "cgroup", 0, "memory")));
}

TEST(both_of_its_limits_refuse_and_nobody_is_killed)
{
	long long kills = oom_kills();
	char group[64];

	NEED_SYSTEM();
	NEED_DISK();
	switch_to_version_1();
	snprintf(group, sizeof(group), MOUNT "/%d", getpid());
	enter(group, "memory.limit_in_bytes", MiB(200));
	ASSERT_EQ(0, chdir(group));
	ask_twice_for_120_mib();
	ask_four_times_at_once(MiB(96), "the cgroup's limit");

	ASSERT_EQ(0, write_number("memory.memsw.limit_in_bytes", MiB(200)));
	ASSERT_EQ(0, swap_to_disk());
	/* What is in swap counts only against the limit on memory and swap together. */
	ASSERT_EQ(0, madvise(memset(map_pages(MiB(80) / PAGE), 1, MiB(80)), MiB(80), MADV_PAGEOUT));
	ASSERT_TRUE(EVENTUALLY(!write_number("memory.force_empty", 0) &&
			       read_number("memory.usage_in_bytes") < MiB(20)));
	for (size_t i = 0; i < ARRAY_SIZE(memories); i++)
		ask_for_130_mib_in_vain(0, memories[i]);
	ASSERT_EQ(0, write_number("memory.memsw.limit_in_bytes", MiB(400)));
	EXPECT_NE(NULL, new_region(MiB(130), PINBUF_MEMORY_PRIVATE));
	EXPECT_EQ(kills, oom_kills());
	EXPECT_EQ(0, write_number("memory.limit_in_bytes", MiB(400)));
	EXPECT_EQ(0, swapoff(getenv("PINBUF_TEST_DISK")));
}

TEST_HARNESS_MAIN
