// SPDX-License-Identifier: GPL-2.0
/* Pinning memory where it is. That pinned pages stay put is shown in immobile.c. */
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>

#include "fixture.h"

TEST_F(pinbuf, a_pin_faults_its_range_in_and_is_charged_until_closed)
{
	uint64_t size = 2 * HUGE_PAGE + PAGE;
	unsigned char *bytes = map_anonymous(size, MADV_NOHUGEPAGE);
	struct pinbuf_ioc_pin args =
		ARGS(pin, .address = (uintptr_t)bytes, .size = size, .name = "heap");
	int fd;

	stamp(bytes, PAGE, 0);
	fd = request(self->device, PINBUF_IOC_PIN, &args);
	ASSERT_GE(fd, 0);
	EXPECT_TRUE(stamped(bytes, PAGE, 0));
	EXPECT_EQ((long long)size, smaps_bytes(bytes, "Rss:"));
	/* That would use up what "ulimit -l" allows RDMA. */
	EXPECT_EQ(0, number_after(read_text("/proc/self/status"), "VmPin:"));
	EXPECT_EQ(size, RISE(total_bytes));
	EXPECT_EQ(PINBUF_STATE_PIN, info_of(fd).state);
	EXPECT_EQ(size, info_of(fd).size);
	EXPECT_NE(NULL, strstr(read_text(proc_path("fdinfo", fd)), "pinbuf_name:\theap\n"));

	close(fd);
	EXPECT_EQ(0, RISE(total_bytes));
}

TEST_F(pinbuf, overlapping_pins_are_charged_and_released_apart)
{
	unsigned char *bytes = map_anonymous(4 * PAGE, MADV_NOHUGEPAGE);
	int first = pin(self->device, bytes, 3 * PAGE);

	ASSERT_GE(pin(self->device, bytes + 2 * PAGE, 2 * PAGE), 0);
	EXPECT_EQ(5 * PAGE, RISE(total_bytes));
	close(first);
	munmap(bytes, 4 * PAGE);
	EXPECT_EQ(2 * PAGE, RISE(total_bytes));
}

TEST_F(pinbuf, one_page_of_a_huge_page_is_charged_as_all_of_it)
{
	unsigned char *bytes = map_anonymous(HUGE_PAGE, MADV_HUGEPAGE);
	struct pinbuf_ioc_info info;

	bytes[0] = 1;
	NEED(smaps_bytes(bytes, "AnonHugePages:") > 0, "needs a transparent huge page");
	info = info_of(pin(self->device, bytes + PAGE, PAGE));
	EXPECT_EQ(PAGE, info.size);
	EXPECT_EQ(PAGE, info.huge_bytes);
	EXPECT_EQ(HUGE_PAGE, info.charged_bytes);
	EXPECT_EQ(HUGE_PAGE, RISE(total_bytes));
}

TEST_F(pinbuf, an_inaccessible_mapping_holds_a_pin_and_stays_out_of_children)
{
	int fd = pin(self->device, map_anonymous(2 * PAGE, MADV_NOHUGEPAGE), 2 * PAGE);
	unsigned char *handle = map_as(fd, 0, PAGE, PROT_NONE, MAP_SHARED);
	pid_t child;

	ASSERT_NE(NULL, handle);
	EXPECT_EQ(NULL, map_as(fd, 0, PAGE, PROT_READ, MAP_SHARED));
	EXPECT_EQ(EACCES, errno);
	close(fd);
	EXPECT_EQ(1, RISE(pins));
	EXPECT_EQ(-EACCES, checked(mprotect(handle, PAGE, PROT_READ)));
	EXPECT_EQ(-EINVAL, checked(madvise(handle, PAGE, MADV_DOFORK)));
	EXPECT_EQ(-EIO, checked(pread(open("/proc/self/mem", O_RDONLY), &fd, 1,
				      (off_t)(uintptr_t)handle)));
	EXPECT_NE(NULL, strstr(read_text("/proc/self/maps"), " pinbuf:pin,id="));

	child = fork();
	if (!child)
		_exit(-find(self->device, handle));
	EXPECT_EQ(ENOENT, test_wait(child));

	fd = find(self->device, handle);
	EXPECT_EQ(2 * PAGE, info_of(fd).size);
	close(fd);
	munmap(handle, PAGE);
	EXPECT_EQ(0, RISE(pins));
}

TEST_F(pinbuf, a_fork_leaves_the_pinned_pages_with_the_parent)
{
	uint64_t size = 8 * PAGE, *before, *after;
	unsigned char *bytes = map_anonymous(size, MADV_NOHUGEPAGE);
	int gate[2];
	pid_t child;

	NEED_ROOT();
	ASSERT_EQ(0, pipe(gate));
	stamp(bytes, size, 0);
	ASSERT_GE(pin(self->device, bytes, size), 0);
	before = frames_of(bytes, size);

	child = fork();
	if (!child) {
		close(gate[1]);
		_exit(read(gate[0], gate, 1) != 0 || !stamped(bytes, size, 0));
	}
	stamp(bytes, size, 100);
	after = frames_of(bytes, size);
	close(gate[1]);
	EXPECT_EQ(0, test_wait(child));
	EXPECT_NE(0, before[0]);
	EXPECT_EQ(0, memcmp(before, after, 8 * sizeof(*before)));
	free(before);
	free(after);
}

TEST_F(pinbuf, shmem_and_private_file_mappings_can_be_pinned)
{
	const int writable = PROT_READ | PROT_WRITE;
	int memfd = memfd_create("shmem", 0), program = open("/proc/self/exe", O_RDONLY);
	unsigned char *both = map_anonymous(2 * PAGE, MADV_NOHUGEPAGE);

	ASSERT_EQ(0, ftruncate(memfd, (off_t)PAGE));
	ASSERT_EQ(both, mmap(both, PAGE, writable, MAP_SHARED | MAP_FIXED, memfd, 0));
	EXPECT_GE(pin(self->device, both, 2 * PAGE), 0);
	EXPECT_GE(pin(self->device, map_as(-1, 0, PAGE, writable, MAP_SHARED | MAP_ANONYMOUS),
		      PAGE),
		  0);
	EXPECT_GE(pin(self->device, map_as(program, 0, PAGE, writable, MAP_PRIVATE), PAGE), 0);
}

TEST_F(pinbuf, hugetlbfs_can_be_pinned)
{
	const char *pool = "/proc/sys/vm/nr_hugepages";
	uint64_t before = read_number(pool);
	unsigned char *bytes;

	NEED_SYSTEM();
	ASSERT_EQ(0, write_number(pool, before + 1));
	bytes = map_as(-1, 0, HUGE_PAGE, PROT_READ | PROT_WRITE,
		       MAP_SHARED | MAP_ANONYMOUS | MAP_HUGETLB);
	EXPECT_EQ(HUGE_PAGE, info_of(pin(self->device, bytes, HUGE_PAGE)).huge_bytes);
	EXPECT_EQ(0, write_number(pool, before));
}

TEST_F(pinbuf, a_shared_mapping_of_a_disk_file_cannot_be_pinned)
{
	const char *folder = getenv("PINBUF_TEST_DIR");
	int fd;

	NEED_DISK_DIR();
	fd = open(folder, O_TMPFILE | O_RDWR, 0600);
	ASSERT_EQ(0, ftruncate(fd, (off_t)PAGE));
	EXPECT_EQ(-EOPNOTSUPP, pin(self->device, map(fd, PAGE), PAGE));
}

TEST_F(pinbuf, a_range_that_fails_midway_leaves_nothing_pinned)
{
	uint64_t size = HUGE_PAGE + 2 * PAGE;
	unsigned char *bytes = map_anonymous(size, MADV_NOHUGEPAGE), *last = bytes + size - PAGE;

	ASSERT_EQ(0, mprotect(last, PAGE, PROT_READ));
	EXPECT_EQ(-EFAULT, pin(self->device, bytes, size));
	ASSERT_EQ(0, munmap(last, PAGE));
	EXPECT_EQ(-EFAULT, pin(self->device, bytes, size));
	EXPECT_TRUE(same_holdings(self->before, counters(self->device)));
}

/* A pin on a thread of its own, of three pages of which the second comes only when it is sent. */
struct stalled_pin {
	int device, faults, result;
	unsigned char *bytes;
	pthread_t thread;
};

static void *pin_three_pages(void *context)
{
	struct stalled_pin *stalled = context;

	stalled->result = pin(stalled->device, stalled->bytes, 3 * PAGE);
	return NULL;
}

/* Tells whether the pin has begun to wait. */
static bool stall(struct stalled_pin *stalled, int device)
{
	struct uffdio_register watch = { .range.len = PAGE, .mode = UFFDIO_REGISTER_MODE_MISSING };
	struct pollfd fault = { (int)syscall(SYS_userfaultfd, O_NONBLOCK), POLLIN, 0 };

	*stalled = (struct stalled_pin){ .device = device,
					 .faults = fault.fd,
					 .bytes = map_anonymous(3 * PAGE, MADV_NOHUGEPAGE) };
	watch.range.start = (uintptr_t)stalled->bytes + PAGE;
	return !request(fault.fd, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }) &&
	       !request(fault.fd, UFFDIO_REGISTER, &watch) &&
	       !pthread_create(&stalled->thread, NULL, pin_three_pages, stalled) &&
	       poll(&fault, 1, 20000) == 1;
}

TEST_F(pinbuf, a_pin_waits_for_a_slow_page_and_lets_other_threads_map_meanwhile)
{
	struct uffdio_copy copy = { .len = PAGE };
	struct stalled_pin stalled;
	unsigned char *page;

	NEED_SYSTEM();
	ASSERT_TRUE(stall(&stalled, self->device));
	page = map_anonymous(PAGE, MADV_NOHUGEPAGE);
	stamp(page, PAGE, 5);
	copy.src = (uintptr_t)page;
	copy.dst = (uintptr_t)stalled.bytes + PAGE;
	ASSERT_EQ(0, request(stalled.faults, UFFDIO_COPY, &copy));
	ASSERT_EQ(0, pthread_join(stalled.thread, NULL));
	EXPECT_EQ(3 * PAGE, info_of(stalled.result).size);
	EXPECT_TRUE(stamped(stalled.bytes + PAGE, PAGE, 5));
}

TEST_F(pinbuf, a_mapping_that_is_replaced_while_a_pin_waits_is_checked_anew)
{
	struct stalled_pin stalled;

	NEED_SYSTEM();
	ASSERT_TRUE(stall(&stalled, self->device));
	ASSERT_NE(MAP_FAILED, mmap(stalled.bytes + PAGE, PAGE, PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_FIXED, self->device, 0));
	close(stalled.faults);
	ASSERT_EQ(0, pthread_join(stalled.thread, NULL));
	EXPECT_EQ(-EOPNOTSUPP, stalled.result);
}

TEST_F(pinbuf, a_pin_that_waits_can_be_killed)
{
	struct stalled_pin stalled;
	pid_t child;

	NEED_SYSTEM();
	child = fork();
	if (!child)
		_exit(stall(&stalled, self->device) ? kill(getpid(), SIGKILL) : 1);
	EXPECT_EQ(128 + SIGKILL, test_wait(child));
}

TEST_F(pinbuf, a_pin_brings_pages_back_from_swap_and_from_a_file)
{
	const char *folder = getenv("PINBUF_TEST_DIR");
	uint64_t size = 256 * PAGE;
	unsigned char *own = map_anonymous(size, MADV_NOHUGEPAGE), *filed;
	int file, fd;

	NEED_SYSTEM();
	NEED_DISK_DIR();
	stamp(own, size, 0);
	file = open(folder, O_TMPFILE | O_RDWR | O_DIRECT, 0600);
	ASSERT_EQ((ssize_t)size, write(file, own, size));
	filed = map_as(file, 0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE);
	EXPECT_GE(pin(self->device, filed, size), 0);
	EXPECT_TRUE(stamped(filed, size, 0));

	ASSERT_EQ(0, start_swap());
	EXPECT_TRUE(EVENTUALLY(!madvise(own, size, MADV_PAGEOUT) && smaps_bytes(own, "Swap:") > 0));
	fd = pin(self->device, own, size);
	EXPECT_GE(fd, 0);
	EXPECT_EQ(0, smaps_bytes(own, "Swap:"));
	EXPECT_TRUE(stamped(own, size, 0));
	close(fd);
	EXPECT_EQ(0, stop_swap());
}

TEST_F(pinbuf, pin_checks_its_range)
{
	unsigned char *bytes = map_anonymous(2 * PAGE, MADV_NOHUGEPAGE);

	EXPECT_EQ(-EINVAL, pin(self->device, bytes, 0));
	EXPECT_EQ(-EINVAL, pin(self->device, bytes, PAGE + 1));
	EXPECT_EQ(-EINVAL, pin(self->device, bytes + 1, PAGE));
	EXPECT_EQ(-EINVAL, pin(self->device, bytes, -PAGE));
	EXPECT_EQ(-EFBIG, pin(self->device, bytes, 1ULL << 62));
	EXPECT_EQ(-EFAULT, pin(self->device, NULL, PAGE));
	EXPECT_EQ(-EFAULT, request(self->device, PINBUF_IOC_PIN,
				   &ARGS(pin, .address = -2 * PAGE, .size = PAGE)));
	EXPECT_EQ(-EOPNOTSUPP, pin(self->device, map(self->device, PAGE), PAGE));
}

TEST_F(pinbuf, a_pin_gives_no_access_to_its_bytes)
{
	int fd = pin(self->device, map_anonymous(PAGE, MADV_NOHUGEPAGE), PAGE);

	EXPECT_EQ(-EOPNOTSUPP, export_part(fd, 0, PAGE));
	EXPECT_EQ(-EOPNOTSUPP, read_only(fd));
}

TEST_HARNESS_MAIN
