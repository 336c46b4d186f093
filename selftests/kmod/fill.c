// SPDX-License-Identifier: GPL-2.0
/* Empty regions, and filling them. What happens when memory runs out is in shortage.c. */
#include <pthread.h>

#include "fixture.h"

#define CHUNKS 8
#define SIZE ((CHUNKS - 1) * HUGE_PAGE + 3 * PAGE)

static int fill_chunk(int fd, uint64_t chunk)
{
	return fill(fd, chunk * HUGE_PAGE, chunk == CHUNKS - 1 ? 3 * PAGE : HUGE_PAGE);
}

TEST_F(pinbuf, an_empty_region_is_charged_at_once_and_published_by_its_last_fill)
{
	struct pinbuf_ioc_create args =
		ARGS(create, .size = SIZE - 1, .flags = PINBUF_CREATE_EMPTY);
	int fd = request(self->device, PINBUF_IOC_CREATE, &args);

	EXPECT_EQ(SIZE, args.size);
	for (int i = 0; i < CHUNKS; i++) {
		EXPECT_EQ(SIZE, RISE(total_bytes));
		EXPECT_EQ(0, RISE(regions));
		EXPECT_EQ(NULL, map(fd, PAGE));
		EXPECT_EQ(EBUSY, errno);
		EXPECT_EQ(-EBUSY, request(fd, PINBUF_IOC_INFO, &ARGS(info)));
		EXPECT_EQ(-EBUSY, extents(fd, 0, PAGE, NULL, 0));
		EXPECT_EQ(-EBUSY, export_part(fd, 0, PAGE));
		EXPECT_EQ(-EBUSY, read_only(fd));
		EXPECT_EQ(0, number_after(read_text(proc_path("fdinfo", fd)), "pinbuf_id:"));
		ASSERT_EQ(0, fill_chunk(fd, i * 3 % CHUNKS));
	}
	EXPECT_EQ(1, RISE(regions));
	EXPECT_EQ(SIZE, info_of(fd).size);
	EXPECT_EQ(0, info_of(fd).create_flags);
	EXPECT_TRUE(all_bytes_are(map(fd, SIZE), SIZE, 0));
	stamp(map(fd, SIZE), SIZE, 0);
	EXPECT_TRUE(stamped(map(fd, SIZE), SIZE, 0));
}

TEST_F(pinbuf, a_fill_of_a_wrong_part_changes_nothing)
{
	const uint64_t wrong[][2] = {
		{ 0, 0 },
		{ 0, PAGE },
		{ PAGE, HUGE_PAGE - PAGE },
		{ 0, SIZE - 1 },
		{ 0, CHUNKS * HUGE_PAGE },
		{ HUGE_PAGE, -HUGE_PAGE },
		{ -HUGE_PAGE, 2 * HUGE_PAGE },
		{ 1ULL << 53, HUGE_PAGE },
	};
	int fd = create_empty(self->device, SIZE);

	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		EXPECT_EQ(-EINVAL, fill(fd, wrong[i][0], wrong[i][1]));
	ASSERT_EQ(0, fill_chunk(fd, 1));
	EXPECT_EQ(-EEXIST, fill(fd, 0, SIZE));
	EXPECT_EQ(0, fill_chunk(fd, 0));
	EXPECT_EQ(0, fill(fd, 2 * HUGE_PAGE, SIZE - 2 * HUGE_PAGE));

	EXPECT_EQ(-EEXIST, fill_chunk(fd, 0));
	EXPECT_EQ(-EEXIST, fill_chunk(read_only(fd), 0));
	EXPECT_EQ(-EEXIST, fill(create(self->device, PAGE), 0, PAGE));
	EXPECT_EQ(-EOPNOTSUPP,
		  fill(pin(self->device, map_anonymous(PAGE, MADV_NOHUGEPAGE), PAGE), 0, PAGE));
}

static void *fill_every_chunk(void *fd)
{
	uintptr_t won = 0;

	for (int i = 0; i < CHUNKS; i++)
		won += !fill_chunk(*(int *)fd, i);
	return (void *)won;
}

TEST_F(pinbuf, of_the_fills_that_race_for_a_chunk_one_wins)
{
	for (int round = 0; round < 8; round++) {
		int fd = create_empty(self->device, SIZE);
		pthread_t threads[3];
		uintptr_t won = 0;
		void *result;

		for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
			ASSERT_EQ(0, pthread_create(&threads[i], NULL, fill_every_chunk, &fd));
		for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
			ASSERT_EQ(0, pthread_join(threads[i], &result));
			won += (uintptr_t)result;
		}
		EXPECT_EQ(CHUNKS, won);
		EXPECT_EQ(SIZE, info_of(fd).size);
		EXPECT_EQ(1, RISE(regions));
		close(fd);
	}
}

/* Makes a region that is charged to CGROUP, and leaves that again. */
static int create_in_cgroup(int device, uint64_t size)
{
	int fd = join_cgroup(16 * GIB) ?: create_empty(device, size);

	return write_number(CGROUP "/../cgroup.procs", 0) ?: fd;
}

TEST_F(pinbuf, the_creators_cgroup_pays_until_a_half_filled_region_is_closed)
{
	int fd;

	NEED_SYSTEM();
	fd = create_in_cgroup(self->device, SIZE);
	ASSERT_EQ(0, fill(fd, 2 * HUGE_PAGE, 4 * HUGE_PAGE));
	EXPECT_GE(read_number(CGROUP "/memory.current"), 4 * HUGE_PAGE);
	close(fd);
	EXPECT_LT(read_number(CGROUP "/memory.current"), HUGE_PAGE);
	EXPECT_EQ(0, RISE(total_bytes));
}

TEST_F(pinbuf, a_region_cannot_be_filled_once_its_cgroup_is_gone)
{
	int fd;

	NEED_SYSTEM();
	fd = create_in_cgroup(self->device, SIZE);
	ASSERT_EQ(0, rmdir(CGROUP));
	EXPECT_EQ(-ECANCELED, fill(fd, 0, SIZE));
	EXPECT_EQ(0, RISE(total_bytes));
}

TEST_F(pinbuf, a_filler_that_is_killed_ends_the_region)
{
	const uint64_t size = 512 * MIB;
	pid_t child;
	int fd;

	NEED_SYSTEM();
	ASSERT_EQ(0, keep_to_this_cpu());
	fd = create_in_cgroup(self->device, size);
	child = fork();
	if (!child)
		_exit(nice(19) < 0 || fill(fd, 0, size));

	EXPECT_TRUE(EVENTUALLY(read_number(CGROUP "/memory.current") >= 2 * HUGE_PAGE));
	kill(child, SIGKILL);
	EXPECT_EQ(128 + SIGKILL, test_wait(child));
	EXPECT_EQ(0, RISE(total_bytes));
	EXPECT_EQ(-ECANCELED, fill(fd, 0, HUGE_PAGE));
	EXPECT_EQ(NULL, map(fd, PAGE));
}

TEST_HARNESS_MAIN
