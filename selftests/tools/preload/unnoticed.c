// SPDX-License-Identifier: GPL-2.0
/*
 * What a program may do with a large block from libc's malloc(), it may do with an intercepted one.
 *
 * selftest: where=host,limited,guest
 */
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <sys/single_threaded.h>
#include <sys/syscall.h>

#include <pinbuf/preload.h>

#include "common/library.h"

#define SIZE MiB(2)
#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS)

void free_sized(void *ptr, size_t size);
void free_aligned_sized(void *ptr, size_t alignment, size_t size);

/* Whether /proc/self/smaps lists @flag, such as " lo", for the mapping at @ptr. */
static bool has_flag(const void *ptr, const char *flag)
{
	FILE *smaps = fopen("/proc/self/smaps", "re");
	unsigned long start, end;
	bool inside = false;
	char line[512];

	CHECK(smaps);
	do {
		CHECK(fgets(line, sizeof(line), smaps));
		if (sscanf(line, "%lx-%lx ", &start, &end) == 2)
			inside = (uintptr_t)ptr - start < end - start;
	} while (!inside || strncmp(line, "VmFlags:", strlen("VmFlags:")) != 0);
	fclose(smaps);
	return strstr(line, flag);
}

/* As the library claims, and as the kernel sees it. */
static bool is_really_pinned(char *block)
{
	unsigned char resident[SIZE / 4096];

	CHECK(!mincore(block, SIZE, resident));
	if (block_at(block).guarantee != test_guarantee() || memchr(resident, 0, SIZE / PAGE))
		return false;
	return test_uses_device() || (has_flag(block, " lo") && has_flag(block + SIZE - 1, " lo"));
}

static char *new_block(void)
{
	char *block = filled(valloc(SIZE), SIZE, 0);

	CHECK(block_at(block).guarantee == test_guarantee());
	return block;
}

/* Frees @block, and returns the next, which has the same pages. */
static char *reuse(char *block)
{
	free(block);
	CHECK(valloc(SIZE) == block);
	return block;
}

static bool next_is_pinned_after(char *block)
{
	free(block);
	return is_really_pinned(valloc(SIZE));
}

static int in_child(int (*body)(char *block), char *block)
{
	pid_t child = fork();

	if (!child)
		_exit(body(block));
	return test_wait(child);
}

static int read_pattern(char *block)
{
	return !is_intact(block, SIZE, 0);
}

static int write_to(char *block)
{
	*(volatile char *)block = 1;
	return 0;
}

TEST(a_program_without_threads_gets_none)
{
	pinbuf_set_require(PINBUF_PAGEABLE);
	EXPECT_TRUE(pinbuf_in_heap(malloc(MiB(32))));
	EXPECT_TRUE(__libc_single_threaded);
}

TEST(discarded_pages_read_as_zeroes_and_stay_pinned)
{
	char *block = new_block();

	ASSERT_EQ(0, madvise(block + PAGE, PAGE + 1, MADV_DONTNEED));
	EXPECT_TRUE(is_intact(block, PAGE, 0));
	EXPECT_TRUE(is_zero(block + PAGE, 2 * PAGE));
	EXPECT_TRUE(is_intact(block + 3 * PAGE, SIZE - 3 * PAGE, 3 * PAGE));
	EXPECT_EQ(-1, madvise(block + 1, PAGE, MADV_DONTNEED));
	EXPECT_EQ(EINVAL, errno);

	ASSERT_EQ(0, madvise(block, SIZE, MADV_DONTNEED));
	EXPECT_TRUE(is_really_pinned(reuse(block)));
}

TEST(hints_to_reclaim_are_taken_and_ignored)
{
	static const int hints[] = { MADV_FREE, MADV_COLD, MADV_PAGEOUT, MADV_MERGEABLE };
	char *block = new_block();

	for (size_t i = 0; i < ARRAY_SIZE(hints); i++)
		EXPECT_EQ(0, madvise(block, SIZE, hints[i]));
	EXPECT_TRUE(is_really_pinned(block));
}

TEST(pages_that_cannot_be_written_can_be_discarded)
{
	char *block = new_block();

	/* A guard page, and a stack above it that is still pinned afterwards. */
	ASSERT_EQ(0, mprotect(block, PAGE, PROT_NONE));
	ASSERT_EQ(0, madvise(block + PAGE, SIZE - PAGE, MADV_DONTNEED));
	EXPECT_EQ(test_guarantee(), block_at(block).guarantee);

	ASSERT_EQ(0, madvise(block, SIZE, MADV_DONTNEED));
	ASSERT_EQ(0, mprotect(block, PAGE, PROT_READ));
	EXPECT_TRUE(is_zero(block, SIZE));
	EXPECT_EQ(PINBUF_PAGEABLE, block_at(block).guarantee);
	EXPECT_TRUE(next_is_pinned_after(block));
}

TEST(other_memory_is_left_to_the_kernel)
{
	struct pinbuf *shared = pinbuf_new(PAGE, NULL);
	char *plain = filled(map_pages(1), PAGE, 0);
	unsigned char resident;

	ASSERT_EQ(0, madvise(plain, PAGE, MADV_DONTNEED));
	ASSERT_EQ(0, mincore(plain, PAGE, &resident));
	EXPECT_EQ(0, resident);
	ASSERT_EQ(0, munmap(plain, PAGE));
	EXPECT_EQ(-1, mincore(plain, PAGE, &resident));

	madvise(filled(pinbuf_data(shared), PAGE, 0), PAGE, MADV_DONTNEED);
	EXPECT_TRUE(is_intact(pinbuf_data(shared), PAGE, 0));
}

TEST(protection_holds_until_the_block_is_freed)
{
	char *block = new_block();

	ASSERT_EQ(0, mprotect(block, SIZE, PROT_READ));
	EXPECT_EQ(128 + SIGSEGV, in_child(write_to, block));
	EXPECT_TRUE(is_really_pinned(filled(reuse(block), SIZE, 0)));

	ASSERT_EQ(0, mprotect(block + SIZE - PAGE, PAGE, PROT_NONE));
	block = realloc(block, 2 * SIZE);
	EXPECT_TRUE(is_intact(block, SIZE, 0));
}

TEST(the_last_page_of_an_odd_size_is_unprotected_too)
{
	char *block = valloc(SIZE + 1);

	ASSERT_EQ(0, mprotect(block, SIZE + 1, PROT_READ));
	free(block);
	EXPECT_TRUE(has_flag(block + SIZE, " wr"));
}

TEST(advice_about_forks_and_dumps_ends_with_the_block)
{
	static const struct {
		int advice;
		const char *flag;
	} kinds[] = { { MADV_DONTFORK, " dc" },
		      { MADV_WIPEONFORK, " wf" },
		      { MADV_DONTDUMP, " dd" } };
	char *block = new_block();

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		ASSERT_EQ(0, madvise(block, SIZE, kinds[i].advice));
		EXPECT_TRUE(has_flag(block, kinds[i].flag));
		EXPECT_FALSE(has_flag(reuse(block), kinds[i].flag));
	}
	EXPECT_EQ(0, in_child(read_pattern, block));
}

TEST(the_programs_own_locks_do_not_undo_ours)
{
	char *block = new_block();

	ASSERT_EQ(0, mlock(block, SIZE));
	ASSERT_EQ(0, munlock(block, SIZE));
	EXPECT_TRUE(is_really_pinned(block));
	ASSERT_EQ(0, munlockall());
	EXPECT_TRUE(is_really_pinned(block));

	ASSERT_EQ(0, mlock(block, SIZE));
	EXPECT_EQ(!test_uses_device(), has_flag(reuse(block), " lo"));
}

TEST(idle_memory_leaves_the_program_its_limit_on_locks)
{
	ASSERT_EQ(0, test_become_user(MiB(8)));
	free(malloc(MiB(6)));
	EXPECT_EQ(0, mlock(map_pages(MiB(6) / PAGE), MiB(6)));
}

TEST(malloc_trim_gives_idle_memory_back)
{
	free(new_block());
	EXPECT_EQ(1, malloc_trim(0));
	EXPECT_EQ(0, held_bytes());
}

TEST(the_sized_frees_of_c23_take_our_blocks)
{
	free_sized(malloc(SIZE), SIZE);
	free_aligned_sized(aligned_alloc(64, SIZE), 64, SIZE);
	EXPECT_EQ(2, stats_of(NULL).frees);
}

TEST(a_file_can_be_mapped_over_a_block)
{
	int fd = open(test_file(SIZE, 5), O_RDONLY);
	char *block = new_block();

	ASSERT_EQ(block, mmap(block, SIZE, PROT_READ, MAP_SHARED | MAP_FIXED, fd, 0));
	EXPECT_TRUE(is_intact(block, SIZE, 5));
	EXPECT_EQ(PINBUF_PAGEABLE, block_at(block).guarantee);
	EXPECT_TRUE(next_is_pinned_after(block));
}

/* Whether the kernel could put something else at @address. */
static bool is_hole(char *address)
{
	return mmap(address, PAGE, PROT_READ, PRIVATE, -1, 0) == address;
}

static int find_hole(char *block)
{
	return is_hole(block + PAGE) || is_hole(block + SIZE - 2 * PAGE) ||
	       !is_intact(block, PAGE, 0) || !is_intact(block + SIZE - PAGE, PAGE, SIZE - PAGE);
}

/* libc would put its own blocks there, and free() would take them for the heap's. */
TEST(pages_that_a_child_does_not_get_leave_no_hole_in_its_heap)
{
	char *block = new_block();

	ASSERT_EQ(0, madvise(block + PAGE, SIZE - 2 * PAGE, MADV_DONTFORK));
	EXPECT_EQ(0, in_child(find_hole, block));
	EXPECT_EQ(128 + SIGSEGV, in_child(write_to, block + PAGE));
}

TEST(a_block_can_be_moved_by_mremap)
{
	char *block = new_block();
	char *moved = mremap(block, SIZE, 2 * SIZE, MREMAP_MAYMOVE | MREMAP_FIXED,
			     map_pages(2 * SIZE / PAGE));

	ASSERT_NE(MAP_FAILED, moved);
	EXPECT_FALSE(is_hole(block));
	EXPECT_TRUE(next_is_pinned_after(block));
	EXPECT_TRUE(is_intact(moved, SIZE, 0));
	EXPECT_FALSE(has_flag(moved, " lo"));
}

TEST(a_block_can_be_the_target_of_mremap)
{
	char *block = new_block(), *page = filled(map_pages(1), PAGE, 9);

	ASSERT_EQ(block, mremap(page, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, block));
	EXPECT_TRUE(is_intact(block, PAGE, 9));
	EXPECT_TRUE(next_is_pinned_after(block));
}

TEST(part_of_a_block_can_be_unmapped)
{
	char *block = new_block();

	ASSERT_EQ(0, munmap(block + SIZE - PAGE, PAGE));
	ASSERT_EQ(block, mremap(block, SIZE - PAGE, PAGE, 0));
	EXPECT_EQ(128 + SIGSEGV, in_child(write_to, block + SIZE - PAGE));
	EXPECT_FALSE(is_hole(block + PAGE) || is_hole(block + SIZE - PAGE));
	EXPECT_TRUE(is_intact(block, PAGE, 0));
	EXPECT_TRUE(next_is_pinned_after(block));
	EXPECT_GE(2 * SIZE, held_bytes());
}

static void *allocate_while_cancelled(void *result)
{
	pthread_cancel(pthread_self());
	*(void **)result = malloc(MiB(20));
	pthread_testcancel();
	return NULL;
}

TEST(malloc_is_no_cancellation_point_and_needs_little_stack)
{
	pthread_attr_t small;
	void *block = NULL;
	pthread_t thread;

	pinbuf_set_require(PINBUF_PAGEABLE);
	pthread_attr_init(&small);
	ASSERT_EQ(0, pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN + KiB(16)));
	ASSERT_EQ(0, pthread_create(&thread, &small, allocate_while_cancelled, &block));
	EXPECT_EQ(PTHREAD_CANCELED, join_thread(thread));
	EXPECT_TRUE(pinbuf_in_heap(block));
}

TEST(closing_every_descriptor_unpins_nothing)
{
	char *block = new_block();

	closefrom(3);
	EXPECT_TRUE(is_really_pinned(block));
	EXPECT_TRUE(is_really_pinned(new_block()));
}

#define ALLOW(call)                                      \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), \
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

/* Kills for whatever libc's malloc() does not need. */
static int allocate_in_sandbox(char *by_prctl)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		ALLOW(SYS_brk),
		ALLOW(SYS_mmap),
		ALLOW(SYS_mremap),
		ALLOW(SYS_munmap),
		ALLOW(SYS_getrandom),
		ALLOW(SYS_getpid), /* for the clean-up of these tests */
		ALLOW(SYS_exit_group),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
	};
	struct sock_fprog filter = { ARRAY_SIZE(rules), rules };
	char *freed = new_block(), *grown = new_block();

	CHECK(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	CHECK(!(by_prctl ? prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) :
			   syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter)));
	free(freed);
	free(filled(malloc(MiB(20)), MiB(20), 0));
	exit(!is_intact(realloc(grown, 3 * SIZE), SIZE, 0));
}

TEST(a_program_may_filter_its_own_system_calls)
{
	fflush(NULL);
	EXPECT_EQ(0, in_child(allocate_in_sandbox, "by prctl"));
	EXPECT_EQ(0, in_child(allocate_in_sandbox, NULL));
}

TEST(asking_about_filters_ends_nothing)
{
	/* As libseccomp does. */
	EXPECT_EQ(-1, syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 1, NULL));
	EXPECT_EQ(-1, syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL));
	EXPECT_EQ(-1, prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, NULL));
	EXPECT_TRUE(is_really_pinned(new_block()));
}

TEST_HARNESS_MAIN
