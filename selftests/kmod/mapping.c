// SPDX-License-Identifier: GPL-2.0
/* What the memory management calls can and cannot do to a region's mapping. */
#include <linux/futex.h>

#include "fixture.h"

TEST_F(pinbuf, a_mapping_must_be_shared_and_inside_the_region)
{
	int fd = create(self->device, 2 * PAGE);
	const uint64_t outside[][2] = {
		{ 0, 3 * PAGE }, { PAGE, 2 * PAGE }, { 2 * PAGE, PAGE }, { 1ULL << 40, PAGE }
	};

	for (size_t i = 0; i < ARRAY_SIZE(outside); i++) {
		EXPECT_EQ(NULL, map_as(fd, outside[i][0], outside[i][1], PROT_READ, MAP_SHARED));
		EXPECT_EQ(EINVAL, errno);
	}
	EXPECT_EQ(NULL, map_as(fd, 0, PAGE, PROT_READ, MAP_PRIVATE));
	EXPECT_EQ(EINVAL, errno);
}

TEST_F(pinbuf, a_mapping_at_any_offset_or_address_shows_the_right_pages)
{
	uint64_t size = 3 * HUGE_PAGE, skipped = 5 * PAGE;
	int fd = create(self->device, size);
	unsigned char *room = map_anonymous(size + PAGE, MADV_NOHUGEPAGE), *part;

	stamp(map(fd, size), size, 0);
	part = map_as(fd, skipped, size - skipped, PROT_READ, MAP_SHARED);
	ASSERT_NE(NULL, part);
	EXPECT_TRUE(stamped(part, size - skipped, 5));
	EXPECT_EQ((long long)(2 * HUGE_PAGE), smaps_bytes(part, "FilePmdMapped:"));

	ASSERT_EQ(room + PAGE, mmap(room + PAGE, size, PROT_READ, MAP_SHARED | MAP_FIXED, fd, 0));
	EXPECT_TRUE(stamped(room + PAGE, size, 0));
}

TEST_F(pinbuf, mremap_moves_and_shrinks_but_never_grows)
{
	uint64_t size = 2 * HUGE_PAGE;
	unsigned char *bytes = map(create(self->device, 2 * size), size);
	unsigned char *target = map_anonymous(size + PAGE, MADV_NOHUGEPAGE) + PAGE;

	stamp(bytes, size, 0);
	EXPECT_EQ(MAP_FAILED, mremap(bytes, size, size + PAGE, MREMAP_MAYMOVE));
	EXPECT_EQ(EFAULT, errno);
	ASSERT_EQ(target, mremap(bytes, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, target));
	EXPECT_TRUE(stamped(target, size, 0));
	ASSERT_EQ(target, mremap(target, size, 3 * PAGE, 0));
	EXPECT_TRUE(stamped(target, 3 * PAGE, 0));
}

TEST_F(pinbuf, partial_munmap_and_mprotect_keep_the_bytes)
{
	unsigned char *bytes = map(self->device, 2 * HUGE_PAGE), *second = bytes + HUGE_PAGE;

	stamp(bytes, 2 * HUGE_PAGE, 0);
	ASSERT_EQ(0, mprotect(second + PAGE, PAGE, PROT_NONE));
	ASSERT_EQ(0, mprotect(second + PAGE, PAGE, PROT_READ));
	ASSERT_EQ(0, munmap(bytes + 7 * PAGE, PAGE));
	EXPECT_TRUE(stamped(bytes, 7 * PAGE, 0));
	EXPECT_TRUE(stamped(bytes + 8 * PAGE, 2 * HUGE_PAGE - 8 * PAGE, 8));
	EXPECT_EQ(2 * HUGE_PAGE, RISE(total_bytes));
}

TEST_F(pinbuf, no_advice_loses_a_byte)
{
	/* All the advice there is, but for that which poisons memory. */
	for (int advice = 0; advice < 32; advice++) {
		uint64_t size = 2 * HUGE_PAGE + 4 * PAGE;
		unsigned char *bytes = map(self->device, size);

		stamp(bytes, size, 0);
		madvise(bytes + PAGE, 2 * PAGE, advice);
		madvise(bytes + HUGE_PAGE, HUGE_PAGE + PAGE, advice);
		EXPECT_TRUE(stamped(bytes, size, 0)) TH_LOG("advice %d", advice);
		munmap(bytes, size);
	}
}

TEST_F(pinbuf, a_region_cannot_be_resized_or_reopened)
{
	int fd = create(self->device, PAGE);
	unsigned char *bytes = map(fd, PAGE);

	stamp(bytes, PAGE, 0);
	EXPECT_EQ(-EINVAL, checked(ftruncate(fd, 0)));
	EXPECT_EQ(-EINVAL, checked(truncate(proc_path("fd", fd), 0)));
	EXPECT_EQ(-1, fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, (off_t)PAGE));
	EXPECT_EQ(-1, open(proc_path("fd", fd), O_RDWR | O_TRUNC));
	EXPECT_TRUE(stamped(bytes, PAGE, 0));
}

TEST_F(pinbuf, find_gives_back_the_descriptor_of_a_mapping)
{
	int fd = create(self->device, 4 * PAGE);
	unsigned char *part = map_as(fd, 2 * PAGE, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED);
	struct pinbuf_ioc_find args = ARGS(find, .address = (uintptr_t)part + PAGE + 7);
	uint64_t id = info_of(fd).id;

	close(fd);
	fd = request(self->device, PINBUF_IOC_FIND, &args);
	ASSERT_GE(fd, 0);
	EXPECT_EQ(id, info_of(fd).id);
	EXPECT_EQ(3 * PAGE + 7, args.offset);
	part[PAGE + 7] = 42;
	EXPECT_EQ(42, map(fd, 4 * PAGE)[args.offset]);
	EXPECT_EQ(PAGE, info_of(find(self->device, map(self->device, PAGE))).size);
}

TEST_F(pinbuf, find_knows_no_other_mapping)
{
	int dmabuf = export_part(create(self->device, 2 * PAGE), 0, PAGE);

	EXPECT_EQ(-ENOENT, find(self->device, NULL));
	EXPECT_EQ(-ENOENT, find(self->device, &dmabuf));
	EXPECT_EQ(-ENOENT, find(self->device, "in this program's file"));
	EXPECT_EQ(-ENOENT, find(self->device, map(dmabuf, PAGE)));
	EXPECT_EQ(-ENOENT, find(self->device, MAP_FAILED));
}

static long futex(uint32_t *word, int operation, uint32_t value)
{
	return checked(syscall(SYS_futex, word, operation, value, NULL, NULL, 0));
}

TEST_F(pinbuf, processes_wake_each_other_through_a_futex)
{
	uint64_t size = HUGE_PAGE + 2 * PAGE;
	const uint64_t offsets[] = { 0, 3 * PAGE + 4, HUGE_PAGE + PAGE };
	int fd = create(self->device, size);
	unsigned char *mine = map(fd, size), *other_region = map(self->device, size);

	for (size_t i = 0; i < ARRAY_SIZE(offsets); i++) {
		uint32_t *word = (uint32_t *)(mine + offsets[i]);
		pid_t child = fork();

		if (!child)
			_exit((int)-futex((uint32_t *)(map(fd, size) + offsets[i]), FUTEX_WAIT, 0));

		/* Moving the waiter to where it already is counts it without waking it. */
		EXPECT_TRUE(EVENTUALLY(
			syscall(SYS_futex, word, FUTEX_CMP_REQUEUE, 0, 1L, word, 0) == 1));
		EXPECT_EQ(0, futex((uint32_t *)(mine + (offsets[i] ^ PAGE)), FUTEX_WAKE, 1));
		EXPECT_EQ(0, futex((uint32_t *)(other_region + offsets[i]), FUTEX_WAKE, 1));
		ASSERT_EQ(1, futex(word, FUTEX_WAKE, 1));
		EXPECT_EQ(0, test_wait(child));
	}
}

TEST_HARNESS_MAIN
