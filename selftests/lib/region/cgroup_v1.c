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

	/* Swap could take the idler, if the limit on memory and swap together were higher. */
	ASSERT_EQ(0, swap_to_disk());
	ASSERT_EQ(0, write_number("memory.memsw.limit_in_bytes", MiB(200)));
	start_idler(MiB(80));
	for (size_t i = 0; i < ARRAY_SIZE(memories); i++)
		CHECK(was_refused_by_cgroup(new_region(MiB(130), memories[i])));
	ASSERT_EQ(0, write_number("memory.memsw.limit_in_bytes", MiB(400)));
	EXPECT_TRUE(EVENTUALLY(new_region(MiB(130), PINBUF_MEMORY_PRIVATE)));
	EXPECT_EQ(kills, oom_kills());
	EXPECT_EQ(0, write_number("memory.limit_in_bytes", MiB(400)));
	EXPECT_EQ(0, swapoff(getenv("PINBUF_TEST_DISK")));
}

TEST_HARNESS_MAIN
