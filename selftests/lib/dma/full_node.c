// SPDX-License-Identifier: GPL-2.0
/*
 * Asking a NUMA node for more than it has. The guest is small, so that a node is quick to fill.
 * selftest: where=6.1,6.12,newest vm="--memory 512M"
 */
#include <fcntl.h>
#include <linux/mempolicy.h>
#include <sys/syscall.h>

#include <pinbuf/pinbuf.h>

#include "common/test.h"
#include "support/witness.h"

#define NODE_1 "/sys/devices/system/node/node1/meminfo"

static size_t node_bytes(void)
{
	return KiB(number_in(NODE_1, "MemTotal:"));
}

static struct pinbuf *on_node_1(size_t size, enum pinbuf_memory memory, unsigned int flags)
{
	struct pinbuf_region_opts opts = {
		.struct_size = sizeof(opts), .memory = memory, .flags = flags, .node = 1
	};

	return pinbuf_new_region(size, &opts);
}

TEST(a_full_node_fails_a_strict_request_and_spills_a_preferring_one)
{
	size_t size = node_bytes() + MiB(4);
	struct pinbuf *spilled;

	NEED_SYSTEM();
	spilled = on_node_1(size, PINBUF_MEMORY_PRIVATE, PINBUF_REGION_NODE_PREFERRED);
	ASSERT_NE(NULL, spilled);
	EXPECT_GT(bytes_on_node(pinbuf_data(spilled), size, 1), size / 2);
	EXPECT_GT(bytes_on_node(pinbuf_data(spilled), size, 0), 0);

	for (int memory = PINBUF_MEMORY_SHARED; memory <= PINBUF_MEMORY_PRIVATE; memory++) {
		EXPECT_EQ(NULL, on_node_1(MiB(64), memory, PINBUF_REGION_NODE_STRICT));
		EXPECT_EQ(ENOMEM, errno);
	}
	pinbuf_unref(spilled);
	EXPECT_NE(NULL, on_node_1(MiB(8), PINBUF_MEMORY_PRIVATE, PINBUF_REGION_NODE_STRICT));
}

TEST(a_strict_request_takes_its_node_back_from_the_page_cache)
{
	const unsigned long node_1 = 1 << 1;
	size_t cached = node_bytes(), size = MiB(64);
	static char chunk[MiB(1)];
	struct pinbuf *buf;
	int fd;

	NEED_SYSTEM();
	fd = open(test_path("holes"), O_RDWR | O_CREAT, 0600);
	ASSERT_EQ(0, ftruncate(fd, (off_t)cached));
	ASSERT_EQ(0, syscall(SYS_set_mempolicy, MPOL_PREFERRED, &node_1, 8L));
	for (size_t at = 0; at < cached; at += sizeof(chunk))
		ASSERT_GT(read(fd, chunk, sizeof(chunk)), 0);
	ASSERT_LT(KiB(number_in(NODE_1, "MemFree:")), size);

	buf = on_node_1(size, PINBUF_MEMORY_PRIVATE, PINBUF_REGION_NODE_STRICT);
	ASSERT_NE(NULL, buf);
	EXPECT_EQ(size, bytes_on_node(pinbuf_data(buf), size, 1));
}

TEST_HARNESS_MAIN
