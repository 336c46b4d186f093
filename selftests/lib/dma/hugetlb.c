// SPDX-License-Identifier: GPL-2.0
/*
 * Contiguous regions from hugetlb pages. The guest must be large enough to spare a page of 1 GiB.
 * selftest: where=newest vm="--memory 8G"
 */
#include <fcntl.h>
#include <glob.h>
#include <libgen.h>

#include "common/library.h"
#include "support/example.h"
#include "support/witness.h"

#include "../../../tools/examples/edu.h"

#define POOL "/sys/kernel/mm/hugepages/hugepages-"
#define HUGETLB(...) OPTS(pinbuf_region_opts, .flags = PINBUF_REGION_HUGETLB __VA_ARGS__)

FIXTURE(pool){};

static void empty_pools(void)
{
	shell("for pool in " POOL "*; do echo 0 >$pool/nr_hugepages; done");
}

FIXTURE_SETUP(pool)
{
	NEED_SYSTEM();
	NEED_DEVICE_BACKEND();
	empty_pools();
}

FIXTURE_TEARDOWN(pool)
{
	if (test_may_change_system())
		empty_pools();
}

/* Asks, is refused, runs the command that the error gives, and asks again. */
static struct pinbuf *new_after_remedy(size_t size, const struct pinbuf_region_opts *opts)
{
	char count[16], path[128];
	struct pinbuf *buf;

	CHECK(!pinbuf_new_region(size, opts) && errno == ENOMEM);
	CHECK(sscanf(pinbuf_last_error(), "%*[^\"]\"echo %15s | sudo tee %127[^\"]", count, path) ==
	      2);
	CHECK(!shell("echo %s >%s", count, path));
	buf = pinbuf_new_region(size, opts);
	CHECK(buf);
	return buf;
}

static struct pinbuf_extent only_extent(const void *ptr, size_t size)
{
	struct pinbuf_extent extent;
	size_t count;

	CHECK(!pinbuf_extents(ptr, size, &extent, 1, &count) && count == 1 && extent.size == size);
	return extent;
}

static void open_edu(struct edu *edu)
{
	glob_t found;

	CHECK(!glob("/sys/bus/pci/devices/*/device", 0, NULL, &found));
	for (size_t i = 0; i < found.gl_pathc; i++) {
		int folder;

		if (number_in(found.gl_pathv[i], "") != EDU_PCI_ID >> 16)
			continue;
		folder = open(dirname(found.gl_pathv[i]), O_PATH);
		edu_set_bus_master(openat(folder, "config", O_RDWR), 0, true);
		edu_map_registers(edu, openat(folder, "resource0", O_RDWR), 0);
	}
	CHECK(edu->registers);
}

TEST_F(pool, edu_reaches_the_far_end_of_64_mib_from_the_first_address)
{
	const size_t size = MiB(64), step = EDU_MAX_TRANSFER;
	uint64_t charged = kernel_bytes(), start;
	struct pinbuf *buf = new_after_remedy(size, HUGETLB());
	char *data = pinbuf_data(buf);
	struct edu edu = { 0 };

	ASSERT_TRUE(is_zero(data, size));
	EXPECT_EQ(PINBUF_PINNED, pinbuf_guarantee_of(buf));
	start = only_extent(data, size).address;
	EXPECT_EQ(start + size - 1, physical_address(data + size - 1));

	open_edu(&edu);
	test_fill(data, step, 0);
	edu_transfer(&edu, (struct pinbuf_extent){ start, step }, 0, false);
	edu_transfer(&edu, (struct pinbuf_extent){ start + size - step, step }, 0, true);
	EXPECT_TRUE(is_intact(data + size - step, step, 0));

	/* The whole page is the region, and counts. */
	only_extent(data, GiB(1));
	EXPECT_EQ(GiB(1), held_bytes());
	EXPECT_EQ(charged + GiB(1), kernel_bytes());
	pinbuf_unref(buf);
	EXPECT_EQ(1, number_in(POOL "1048576kB/free_hugepages", ""));
}

TEST_F(pool, smallest_page_is_taken_from_the_node_that_is_asked_for)
{
	struct pinbuf *first = new_after_remedy(1, HUGETLB(| PINBUF_REGION_NODE_STRICT, .node = 1));
	struct pinbuf *second;

	EXPECT_EQ(MiB(2), bytes_on_node(pinbuf_data(first), MiB(2), 1));
	pinbuf_unref(first);
	/* The free page is on the wrong node, and is moved. */
	second = pinbuf_new_region(MiB(2), HUGETLB(| PINBUF_REGION_NODE_STRICT, .node = 0));
	ASSERT_NE(NULL, second);
	EXPECT_EQ(MiB(2), bytes_on_node(pinbuf_data(second), MiB(2), 0));
}

TEST_F(pool, child_shares_the_page_but_not_the_pin)
{
	struct pinbuf *buf = new_after_remedy(MiB(2), HUGETLB());
	pid_t child = fork();

	if (!child) {
		CHECK(pinbuf_guarantee_of(buf) != PINBUF_PINNED);
		test_fill(pinbuf_data(buf), PAGE, 0);
		_exit(0);
	}
	ASSERT_EQ(0, test_wait(child));
	EXPECT_TRUE(is_intact(pinbuf_data(buf), PAGE, 0));
	EXPECT_EQ(-EOPNOTSUPP, pinbuf_dmabuf_export(buf));
}

TEST_F(pool, page_can_be_a_ring)
{
	struct pinbuf *ring = new_after_remedy(MiB(2), HUGETLB(| PINBUF_REGION_RING));
	char *data = pinbuf_data(ring);

	EXPECT_EQ(only_extent(data, MiB(2)).address, only_extent(data + MiB(2), MiB(2)).address);
	test_fill(data + MiB(2), PAGE, 0);
	EXPECT_TRUE(is_intact(data, PAGE, 0));
}

TEST(what_cannot_be_had_is_refused)
{
	EXPECT_EQ(EINVAL, error_of(pinbuf_new_region(GiB(1) + 1, HUGETLB())));
	EXPECT_EQ(EINVAL, error_of(pinbuf_new_region(1, HUGETLB(| PINBUF_REGION_SHAREABLE))));
	EXPECT_EQ(EINVAL, error_of(pinbuf_new_region(1, HUGETLB(| PINBUF_REGION_BELOW_4G))));
	EXPECT_EQ(EINVAL,
		  error_of(pinbuf_new_region(1, HUGETLB(, .memory = PINBUF_MEMORY_PRIVATE))));
	EXPECT_EQ(EINVAL,
		  error_of(pinbuf_heap_create(OPTS(pinbuf_heap_opts, .memory = PINBUF_MEMORY_SHARED,
						   .flags = PINBUF_REGION_HUGETLB))));
	ASSERT_EQ(0, pinbuf_set_backend(PINBUF_BACKEND_FALLBACK));
	EXPECT_EQ(EOPNOTSUPP, error_of(pinbuf_new_region(1, HUGETLB())));
}

TEST_HARNESS_MAIN
