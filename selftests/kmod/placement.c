// SPDX-License-Identifier: GPL-2.0
/* Where pages lie, and the extents that say so. The witnesses are pagemap and move_pages(). */
#include <sys/resource.h>

#include "fixture.h"

#define MPOL_BIND 2
#define MPOL_INTERLEAVE 3

#define NEED_TWO_NODES() \
	NEED(!access("/sys/devices/system/node/node1", F_OK), "needs two NUMA nodes")

/* Whether the extents of a range are merged, and are byte for byte where pagemap says. */
static bool extents_match(int fd, const uint64_t *frames, uint64_t offset, uint64_t size)
{
	static struct pinbuf_ioc_extent list[4096];
	long count = extents(fd, offset, size, list, ARRAY_SIZE(list));
	uint64_t page = PAGE, end = offset + size;

	for (long i = 0; i < count; i++) {
		uint64_t first = offset;

		if (i && list[i - 1].address + list[i - 1].size == list[i].address)
			return false;
		for (; offset < first + list[i].size; offset = (offset | (page - 1)) + 1)
			if (list[i].address + offset - first !=
			    frames[offset / page] * page + offset % page)
				return false;
		offset = first + list[i].size;
	}
	return count > 0 && offset == end;
}

static uint64_t *frames_of_region(int fd)
{
	uint64_t size = info_of(fd).size;

	return frames_of(map_as(fd, 0, size, PROT_READ, MAP_SHARED | MAP_POPULATE), size);
}

TEST_F(pinbuf, extents_of_random_ranges_agree_with_pagemap)
{
	uint64_t size = 2 * HUGE_PAGE + 100 * PAGE;
	unsigned char *own = map_anonymous(size, MADV_NOHUGEPAGE);
	int fds[] = { create(self->device, size), pin(self->device, own, size) };
	unsigned int seed = 1;

	NEED_ROOT();
	for (int i = 0; i < 2; i++) {
		uint64_t *frames = i ? frames_of(own, size) : frames_of_region(fds[i]);

		EXPECT_TRUE(extents_match(fds[i], frames, 0, size));
		EXPECT_TRUE(extents_match(fds[i], frames, size - 1, 1));
		for (int round = 0; round < 100; round++) {
			uint64_t offset = rand_r(&seed) % size;

			EXPECT_TRUE(extents_match(fds[i], frames, offset,
						  1 + rand_r(&seed) % (size - offset)));
		}
		free(frames);
	}
}

TEST_F(pinbuf, extents_are_counted_but_not_written_past_the_capacity)
{
	int shmem = memfd_create("twice", 0), fd;
	unsigned char *twice = map_anonymous(2 * PAGE, MADV_NOHUGEPAGE);
	struct pinbuf_ioc_extent list[2] = {};

	NEED_ROOT();
	/* One page mapped twice in a row is certain to make two extents. */
	ASSERT_EQ(0, ftruncate(shmem, (off_t)PAGE));
	for (unsigned char *at = twice; at < twice + 2 * PAGE; at += PAGE)
		ASSERT_EQ(at, mmap(at, PAGE, PROT_WRITE, MAP_SHARED | MAP_FIXED, shmem, 0));
	fd = pin(self->device, twice, 2 * PAGE);

	EXPECT_EQ(2, extents(fd, 0, 2 * PAGE, NULL, 0));
	EXPECT_EQ(2, extents(fd, 0, 2 * PAGE, list, 1));
	EXPECT_EQ(PAGE, list[0].size);
	EXPECT_EQ(0, list[1].size);
	EXPECT_EQ(-EFAULT, extents(fd, 0, PAGE, NULL, 1));
	EXPECT_EQ(-EINVAL, extents(fd, 0, 0, list, 2));
	EXPECT_EQ(-EINVAL, extents(fd, 1, 2 * PAGE, list, 2));
	EXPECT_EQ(-EINVAL, extents(fd, UINT64_MAX, 2, list, 2));
	EXPECT_EQ(-EINVAL, extents(fd, 1, UINT64_MAX, list, 2));
}

TEST_F(pinbuf, extents_need_cap_sys_admin)
{
	int fd = create(self->device, PAGE);

	ASSERT_TRUE(geteuid() || !setresuid(ALICE, ALICE, ALICE));
	EXPECT_EQ(-EPERM, extents(fd, 0, PAGE, NULL, 0));
}

TEST_F(pinbuf, a_contiguous_region_is_one_extent_and_costs_only_its_size)
{
	const uint64_t sizes[] = { PAGE, 3 * PAGE, HUGE_PAGE / 2 + PAGE, HUGE_PAGE };
	struct pinbuf_ioc_create args =
		ARGS(create, .size = HUGE_PAGE + 1, .flags = PINBUF_CREATE_CONTIGUOUS);

	NEED_ROOT();
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		int fd = create_placed(self->device, sizes[i], PINBUF_CREATE_CONTIGUOUS, 0);
		uint64_t *frames = frames_of_region(fd);

		EXPECT_EQ(1, extents(fd, 0, sizes[i], NULL, 0));
		EXPECT_TRUE(extents_match(fd, frames, 0, sizes[i]));
		EXPECT_EQ(sizes[i], info_of(fd).charged_bytes);
		EXPECT_TRUE(all_bytes_are(map(fd, sizes[i]), sizes[i], 0));
		free(frames);
	}
	EXPECT_EQ(-EFBIG, request(self->device, PINBUF_IOC_CREATE, &args));
	EXPECT_EQ(HUGE_PAGE, args.refusal.value);
}

TEST_F(pinbuf, a_region_of_huge_pages_only_is_rounded_up_to_them)
{
	struct pinbuf_ioc_info info =
		info_of(create_placed(self->device, HUGE_PAGE + 1, PINBUF_CREATE_HUGE, 0));

	EXPECT_EQ(2 * HUGE_PAGE, info.size);
	EXPECT_EQ(2 * HUGE_PAGE, info.huge_bytes);
	EXPECT_EQ(PINBUF_CREATE_HUGE, info.create_flags);
}

static uint64_t highest_address(int fd)
{
	uint64_t *frames = frames_of_region(fd), count = info_of(fd).size / PAGE, highest = 0;

	for (uint64_t i = 0; i < count; i++)
		highest = frames[i] > highest ? frames[i] : highest;
	free(frames);
	return highest * PAGE;
}

/* Only the second node of an x86 guest has memory above 4 GiB, and it has no other. */
TEST_F(pinbuf, below_4g_overrides_a_preferred_node_and_fails_with_a_strict_one)
{
	const uint32_t low = PINBUF_CREATE_BELOW_4G, preferred = PINBUF_CREATE_NODE_PREFERRED;
	uint64_t size = HUGE_PAGE + 8 * PAGE;
	struct pinbuf_ioc_create args =
		ARGS(create, .size = size, .flags = low | PINBUF_CREATE_NODE_STRICT, .node = 1);

	NEED_ROOT();
	NEED_TWO_NODES();
	NEED(highest_address(create_placed(self->device, size, preferred, 1)) >= 4 * GIB,
	     "needs a second node above 4 GiB");
	EXPECT_LT(highest_address(create_placed(self->device, size, low | preferred, 1)), 4 * GIB);
	EXPECT_LT(highest_address(create_placed(self->device, 3 * PAGE,
						low | preferred | PINBUF_CREATE_CONTIGUOUS, 1)),
		  4 * GIB);
	EXPECT_EQ(-ENOMEM, request(self->device, PINBUF_IOC_CREATE, &args));
	EXPECT_EQ(PINBUF_REFUSED_PLACEMENT, args.refusal.limit);
}

static int node_of(void *page)
{
	int node = -1;

	syscall(SYS_move_pages, 0, 1L, &page, NULL, &node, 0);
	return node;
}

static bool all_on_node(int fd, int node)
{
	uint64_t size = info_of(fd).size;
	unsigned char *bytes = map_as(fd, 0, size, PROT_READ, MAP_SHARED | MAP_POPULATE);

	for (unsigned char *page = bytes; page < bytes + size; page += PAGE)
		if (node_of(page) != node)
			return false;
	return bytes && info_of(fd).node == node;
}

TEST_F(pinbuf, pages_are_on_the_node_asked_for)
{
	const uint32_t strict = PINBUF_CREATE_NODE_STRICT, preferred = PINBUF_CREATE_NODE_PREFERRED;
	uint64_t size = HUGE_PAGE + 8 * PAGE;

	NEED_TWO_NODES();
	for (int node = 0; node < 2; node++) {
		EXPECT_TRUE(all_on_node(create_placed(self->device, size, strict, node), node));
		EXPECT_TRUE(all_on_node(create_placed(self->device, size, preferred, node), node));
		EXPECT_TRUE(all_on_node(create_placed(self->device, 3 * PAGE,
						      strict | PINBUF_CREATE_CONTIGUOUS, node),
					node));
	}
}

static long set_policy(int mode, unsigned long nodes)
{
	return syscall(SYS_set_mempolicy, mode, &nodes, 8L);
}

TEST_F(pinbuf, without_a_node_the_memory_policy_decides)
{
	NEED_TWO_NODES();
	ASSERT_EQ(0, set_policy(MPOL_BIND, 1 << 1));
	EXPECT_TRUE(all_on_node(create(self->device, HUGE_PAGE + PAGE), 1));
	ASSERT_EQ(0, set_policy(MPOL_INTERLEAVE, 1 << 0 | 1 << 1));
	EXPECT_EQ(-1, info_of(create(self->device, 8 * PAGE)).node);
}

TEST_F(pinbuf, each_fill_and_each_copy_in_a_private_view_follows_its_callers_policy)
{
	int fd = create_empty(self->device, 2 * HUGE_PAGE);
	unsigned char *view;

	NEED_TWO_NODES();
	for (int node = 0; node < 2; node++)
		ASSERT_EQ(0, set_policy(MPOL_BIND, 1 << node) ?:
				     fill(fd, node * HUGE_PAGE, HUGE_PAGE));
	view = map_as(read_only(fd), 0, 2 * HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE);
	for (int node = 0; node < 2; node++) {
		unsigned char *page = view + node * HUGE_PAGE;

		ASSERT_EQ(0, set_policy(MPOL_BIND, 1 << !node) ?: *page);
		EXPECT_EQ(node, node_of(page));
		*page = 1;
		EXPECT_EQ(!node, node_of(page));
	}
}

static long faults_in_touching(unsigned char *bytes, uint64_t size)
{
	struct rusage before, after;

	getrusage(RUSAGE_SELF, &before);
	stamp(bytes, size, 0);
	getrusage(RUSAGE_SELF, &after);
	return after.ru_minflt - before.ru_minflt;
}

/* The controls lie on both sides of the region, and on both nodes: local pages may be spared. */
TEST_F(pinbuf, numa_balancing_revokes_the_entries_of_a_control_and_none_of_ours)
{
	const uint64_t size = 2 * HUGE_PAGE + 256 * PAGE, side = 3 * HUGE_PAGE;
	unsigned char *below = map_anonymous(3 * side, MADV_NOHUGEPAGE), *ours = below + side;
	long control[2] = {}, revoked = 0;

	NEED_SYSTEM();
	NEED_TWO_NODES();
	NEED(read_number("/proc/sys/kernel/numa_balancing"), "needs NUMA balancing");
	ASSERT_EQ(0, keep_to_this_cpu() ?: set_policy(MPOL_INTERLEAVE, 1 << 0 | 1 << 1));
	/* A fault for writing would mark the pages dirty, and those are spared too. */
	ASSERT_EQ(ours, mmap(ours, size, PROT_READ | PROT_WRITE,
			     MAP_SHARED | MAP_FIXED | MAP_POPULATE, self->device, 0));
	faults_in_touching(below, 3 * side);
	ASSERT_EQ(0, set_policy(0, 0));

	while (control[0] < 256 || control[1] < 256) {
		control[0] += faults_in_touching(below, side);
		control[1] += faults_in_touching(ours + side, side);
		revoked += faults_in_touching(ours, size);
	}
	/* The stack may fault too. */
	EXPECT_LT(revoked, 16);
}

TEST_F(pinbuf, a_full_node_fails_a_strict_or_bound_request_and_not_a_preferring_one)
{
	long long node_kib =
		number_after(read_text("/sys/devices/system/node/node1/meminfo"), "MemTotal:");
	struct pinbuf_ioc_create args = ARGS(create, .size = node_kib * KIB + 16 * MIB,
					     .flags = PINBUF_CREATE_NODE_STRICT, .node = 1);

	NEED_SYSTEM();
	NEED_TWO_NODES();
	EXPECT_EQ(-ENOMEM, request(self->device, PINBUF_IOC_CREATE, &args));
	EXPECT_EQ(PINBUF_REFUSED_PLACEMENT, args.refusal.limit);
	EXPECT_TRUE(args.refusal.value > 0 && args.refusal.value < args.size);

	args.flags = PINBUF_CREATE_NODE_PREFERRED;
	EXPECT_EQ(-1, info_of(request(self->device, PINBUF_IOC_CREATE, &args)).node);
	closefrom(self->device + 1);

	args = ARGS(create, .size = args.size);
	ASSERT_EQ(0, set_policy(MPOL_BIND, 1 << 1));
	EXPECT_EQ(-ENOMEM, request(self->device, PINBUF_IOC_CREATE, &args));
	EXPECT_EQ(PINBUF_REFUSED_PLACEMENT, args.refusal.limit);
}

TEST_HARNESS_MAIN
