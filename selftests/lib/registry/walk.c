// SPDX-License-Identifier: GPL-2.0
/* Walking all live blocks, and the report of those never freed. */
#include <fcntl.h>

#include "common/library.h"

static int add_size(const struct pinbuf_info *info, void *sizes)
{
	((size_t *)sizes)[info->kind] += info->size;
	return 0;
}

TEST(a_walk_meets_each_live_block_once)
{
	size_t sizes[PINBUF_KIND_PIN + 1] = { 0 };
	char *page = map_pages(1);

	pinbuf_free(pinbuf_scratch_alloc(0, 1000));
	pinbuf_scratch_alloc(0, 11);
	pinbuf_malloc(1);
	pinbuf_malloc(20000);
	pinbuf_free(pinbuf_malloc(4000));
	pinbuf_slice(pinbuf_new(300, NULL), 0, 10);
	pinbuf_new_region(12, NULL);
	pinbuf_new(13, OPTS(pinbuf_opts, .flags = PINBUF_NEW_PAGEABLE));
	pinbuf_wrap(page, 14, NULL, NULL);
	pinbuf_pin(page, 15);
	pinbuf_set_allocator(PINBUF_ROLE_DEFAULT, OPTS(pinbuf_allocator, .malloc_fn = malloc));
	pinbuf_malloc(16);

	ASSERT_EQ(0, pinbuf_walk(add_size, sizes));
	EXPECT_EQ(20301, sizes[PINBUF_KIND_HEAP]);
	EXPECT_EQ(0, sizes[PINBUF_KIND_SLICE]);
	EXPECT_EQ(11, sizes[PINBUF_KIND_SCRATCH]);
	EXPECT_EQ(12, sizes[PINBUF_KIND_REGION]);
	EXPECT_EQ(13, sizes[PINBUF_KIND_PAGEABLE]);
	EXPECT_EQ(14, sizes[PINBUF_KIND_WRAPPED]);
	EXPECT_EQ(15, sizes[PINBUF_KIND_PIN]);
	EXPECT_EQ(16, sizes[PINBUF_KIND_PLUGGED]);
	EXPECT_EQ(-EINVAL, pinbuf_walk(NULL, NULL));
}

static int free_and_trim(const struct pinbuf_info *info, void *left)
{
	CHECK(!pinbuf_free(info->base));
	pinbuf_trim();
	return --*(int *)left ? 0 : 42;
}

TEST(a_visitor_may_free_and_may_end_the_walk)
{
	int left = 30;

	for (size_t i = 0; i < 100; i++)
		pinbuf_malloc(i % 10 ? 100 : KiB(300));
	EXPECT_EQ(42, pinbuf_walk(free_and_trim, &left));
	EXPECT_EQ(70, stats_of(NULL).live_blocks);
	EXPECT_EQ(0, pinbuf_walk(free_and_trim, &left));
	EXPECT_EQ(0, held_bytes());
}

static void *freed_late;

static void free_late(void)
{
	pinbuf_free(freed_late);
}

static int print_size(const struct pinbuf_info *info, void *fd)
{
	dprintf(*(int *)fd, "callback: %zu\n", info->size);
	return 0;
}

static void leak_and_exit(const char *path)
{
	static int fd;

	fd = open(path, O_WRONLY | O_APPEND);
	setenv("PINBUF_LEAKS", path, 1);
	atexit(free_late);
	pinbuf_set_leak_report(print_size, &fd);
	freed_late = pinbuf_malloc(111);
	pinbuf_free(pinbuf_malloc(222));
	pinbuf_malloc(333);
	exit(0);
}

TEST(only_what_was_never_freed_is_reported_at_exit)
{
	const char *path = test_file(0, 0);
	pid_t child = fork();
	char text[512] = "";

	if (!child)
		leak_and_exit(path);
	ASSERT_EQ(0, test_wait(child));
	ASSERT_GT(read(open(path, O_RDONLY), text, sizeof(text) - 1), 0);
	EXPECT_EQ(&text[0], strstr(text, "callback: 333\npinbuf["));
	ASSERT_NE(NULL, strstr(text, "never freed: 333 bytes at 0x"));
	EXPECT_STREQ("\n", strchr(strstr(text, "never freed"), '\n'));
}

TEST_HARNESS_MAIN
