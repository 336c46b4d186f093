// SPDX-License-Identifier: GPL-2.0
/* When memory runs short, in a cgroup or in the machine, a create fails and nobody is killed. */
/* selftest: vm="--memory 512M --hardware none" */
#include <sys/param.h>
#include <sys/sysinfo.h>

#include "fixture.h"

/* These tests fill the machine, which would take too long on a large one. */
#define NEED_SMALL_MACHINE() NEED(machine_bytes() <= 16 * GIB, "needs a machine of at most 16 GiB")
/* With fewer, what the kernel holds spoils most of them. */
#define NEED_MANY_HUGE_PAGES() \
	NEED(machine_bytes() >= 64 * HUGE_PAGE, "needs a machine of at least 64 huge pages")

static uint64_t machine_bytes(void)
{
	return (uint64_t)get_phys_pages() * PAGE;
}

/* About a 32nd of the machine, and at least one huge page. */
static uint64_t some_huge_pages(void)
{
	return (machine_bytes() / 32 / HUGE_PAGE ?: 1) * HUGE_PAGE;
}

static long long oom_kills(void)
{
	return number_after(read_text("/proc/vmstat"), "oom_kill ");
}

/* First: after the failures that the tests below cause, the kernel skips compaction for a while. */
TEST_F(pinbuf, huge_pages_are_won_back_from_the_page_cache)
{
	uint64_t size = some_huge_pages();
	unsigned char *cached;

	NEED_SYSTEM();
	NEED_SMALL_MACHINE();
	NEED_MANY_HUGE_PAGES();
	NEED_DISK_DIR();
	cached = map_hole(machine_bytes());

	/* Compaction can miss, so this asks for most of them, in one of a few rounds. */
	for (int round = 0; round < 3 && RISE(huge_bytes) <= RISE(total_bytes) / 4 * 3; round++) {
		closefrom(self->device + 1);
		ASSERT_EQ(0, madvise(cached, machine_bytes(), MADV_POPULATE_READ));
		for (int i = 0; i < 8; i++)
			ASSERT_GE(create(self->device, size), 0);
		TH_LOG("%llu%% on huge pages", 100ULL * RISE(huge_bytes) / RISE(total_bytes));
	}
	EXPECT_GT(RISE(huge_bytes), RISE(total_bytes) / 4 * 3);
}

TEST_F(pinbuf, a_cgroups_use_rises_and_falls_with_its_regions)
{
	uint64_t size = 32 * MIB + 256 * PAGE, slack = 2 * MIB, before;
	int fd;

	NEED_SYSTEM();
	ASSERT_EQ(0, join_cgroup(GIB));
	before = read_number(CGROUP "/memory.current");
	fd = create(self->device, size);
	EXPECT_GE(read_number(CGROUP "/memory.current"), size);
	EXPECT_LE(read_number(CGROUP "/memory.current"), before + size + slack);
	close(fd);
	EXPECT_LE(read_number(CGROUP "/memory.current"), before + slack);
}

TEST_F(pinbuf, a_create_beyond_the_cgroup_fails_and_kills_nobody)
{
	/* The first can never fit; the second finds out as it goes. */
	const uint64_t sizes[] = { 64 * MIB, 24 * MIB };
	long long kills = oom_kills();

	NEED_SYSTEM();
	ASSERT_EQ(0, join_cgroup(32 * MIB));
	ASSERT_GE(create(self->device, 16 * MIB), 0);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct pinbuf_ioc_create args = ARGS(create, .size = sizes[i]);

		EXPECT_EQ(-ENOMEM, request(self->device, PINBUF_IOC_CREATE, &args));
		EXPECT_EQ(PINBUF_REFUSED_CGROUP, args.refusal.limit);
		EXPECT_EQ(32 * MIB, args.refusal.value);
		EXPECT_TRUE(args.refusal.used >= 15 * MIB && args.refusal.used < 20 * MIB);
		EXPECT_EQ(16 * MIB, RISE(total_bytes));
	}
	EXPECT_GE(create(self->device, 8 * MIB), 0);
	EXPECT_EQ(kills, oom_kills());
}

TEST_F(pinbuf, a_fill_beyond_the_cgroup_gives_all_back_and_fails_the_later_ones_alike)
{
	const uint64_t size = 8 * HUGE_PAGE;
	int fd;

	NEED_SYSTEM();
	ASSERT_EQ(0, join_cgroup(2 * size));
	fd = create_empty(self->device, size);
	ASSERT_EQ(0, fill(fd, 0, HUGE_PAGE));
	ASSERT_EQ(0, write_number(CGROUP "/memory.max", size / 2));
	for (uint64_t from = 2 * HUGE_PAGE; from != -HUGE_PAGE; from -= HUGE_PAGE) {
		struct pinbuf_ioc_fill args = ARGS(fill, .offset = from, .size = size - from);

		EXPECT_EQ(-ENOMEM, request(fd, PINBUF_IOC_FILL, &args));
		EXPECT_EQ(PINBUF_REFUSED_CGROUP, args.refusal.limit);
		EXPECT_EQ(size / 2, args.refusal.value);
		EXPECT_LT(read_number(CGROUP "/memory.current"), HUGE_PAGE);
		EXPECT_EQ(0, RISE(total_bytes));
	}
	EXPECT_EQ(1, RISE(refusals));
	EXPECT_EQ(NULL, map(fd, PAGE));
}

TEST_F(pinbuf, a_pinned_file_leaves_a_cgroup_only_the_rest)
{
	struct pinbuf_ioc_pin args = ARGS(pin, .flags = PINBUF_PIN_READ_ONLY, .size = 96 * MIB);
	long long kills = oom_kills();

	NEED_SYSTEM();
	NEED_DISK_DIR();
	ASSERT_EQ(0, join_cgroup(64 * MIB));
	args.address = (uintptr_t)map_hole(args.size);
	EXPECT_EQ(-ENOMEM, request(self->device, PINBUF_IOC_PIN, &args));
	EXPECT_EQ(PINBUF_REFUSED_CGROUP, args.refusal.limit);

	ASSERT_GE(pin_for_reading(self->device, map_hole(32 * MIB), 32 * MIB), 0);
	EXPECT_EQ(-ENOMEM, create_empty(self->device, 40 * MIB));
	EXPECT_EQ(-ENOMEM, pin(self->device, map_anonymous(40 * MIB, MADV_HUGEPAGE), 40 * MIB));
	EXPECT_GE(create(self->device, 8 * MIB), 0);
	EXPECT_EQ(kills, oom_kills());
}

TEST_F(pinbuf, a_pin_larger_than_the_cgroup_works_only_on_pages_charged_elsewhere)
{
	uint64_t size = 16 * MIB;
	unsigned char *shared = map_as(-1, 0, size, PROT_READ | PROT_WRITE,
				       MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE);
	struct pinbuf_ioc_pin args =
		ARGS(pin, .address = (uintptr_t)map_anonymous(size, MADV_HUGEPAGE), .size = size);

	NEED_SYSTEM();
	ASSERT_EQ(0, join_cgroup(size / 2));
	EXPECT_EQ(-ENOMEM, request(self->device, PINBUF_IOC_PIN, &args));
	EXPECT_EQ(PINBUF_REFUSED_CGROUP, args.refusal.limit);
	EXPECT_GE(pin(self->device, shared, size), 0);
}

TEST_F(pinbuf, a_create_larger_than_the_machine_fails_at_once)
{
	struct pinbuf_ioc_create args = ARGS(create, .size = machine_bytes() + PAGE);

	NEED(args.size <= self->before.max_region_bytes,
	     "needs a machine smaller than the largest region");
	EXPECT_EQ(-ENOMEM, request(self->device, PINBUF_IOC_CREATE, &args));
	EXPECT_TRUE(args.refusal.limit == PINBUF_REFUSED_MEMORY ||
		    args.refusal.limit == PINBUF_REFUSED_CGROUP);
	EXPECT_LE(args.refusal.value, machine_bytes());
}

static void allocate_for_ever(void)
{
	for (;;) {
		unsigned char *bytes = map_anonymous(MIB, MADV_NOHUGEPAGE);

		stamp(bytes, MIB, 0);
		munmap(bytes, MIB);
		usleep(1000);
	}
}

TEST_F(pinbuf, a_create_that_exhausts_the_machine_fails_and_kills_nobody)
{
	struct pinbuf_ioc_create args = ARGS(create, .size = machine_bytes());
	long long kills = oom_kills();
	pid_t bystander;

	NEED_SYSTEM();
	NEED_SMALL_MACHINE();
	ASSERT_EQ(0, write_number(MAX_TOTAL, 2 * machine_bytes()));
	bystander = fork();
	if (!bystander)
		allocate_for_ever();

	EXPECT_EQ(-ENOMEM, request(self->device, PINBUF_IOC_CREATE, &args));
	EXPECT_EQ(PINBUF_REFUSED_MEMORY, args.refusal.limit);
	EXPECT_EQ(machine_bytes(), args.refusal.value);
	EXPECT_EQ(0, RISE(total_bytes));
	kill(bystander, SIGTERM);
	EXPECT_EQ(128 + SIGTERM, test_wait(bystander));
	EXPECT_EQ(kills, oom_kills());
}

static uint64_t physical_address(int fd)
{
	struct pinbuf_ioc_extent extent = {};

	extents(fd, 0, 1, &extent, 1);
	return extent.address;
}

/* Holds huge pages until there are no more, and returns the last refusal. */
static struct pinbuf_ioc_refusal take_all_huge_pages(int device, uint64_t step)
{
	struct pinbuf_ioc_create args = ARGS(create, .size = step, .flags = PINBUF_CREATE_HUGE);
	int fd;

	while ((fd = request(device, PINBUF_IOC_CREATE, &args)) >= 0) {
		map_as(fd, 0, PAGE, PROT_NONE, MAP_SHARED);
		close(fd);
	}
	return args.refusal;
}

TEST_F(pinbuf, without_a_free_huge_page_a_large_region_takes_single_ones)
{
	uint64_t size = some_huge_pages();
	int halves[200], fd;
	size_t count = MIN(ARRAY_SIZE(halves), machine_bytes() / HUGE_PAGE);

	NEED_SYSTEM();
	NEED_SMALL_MACHINE();
	NEED_MANY_HUGE_PAGES();
	ASSERT_EQ(0, write_number(MAX_TOTAL, 2 * machine_bytes()));
	for (size_t i = 0; i < count; i++) {
		halves[i] = create_placed(self->device, HUGE_PAGE / 2, PINBUF_CREATE_CONTIGUOUS, 0);
		ASSERT_GE(halves[i], 0);
	}
	/* Free the upper halves of huge pages: plenty of memory, and none of it can merge. */
	for (size_t i = 0; i < count; i++)
		if (physical_address(halves[i]) % HUGE_PAGE)
			close(halves[i]);
	take_all_huge_pages(self->device, 16 * HUGE_PAGE);

	/* Compaction may yet make huge pages. Each round keeps those of the last, so this ends. */
	for (int round = 1;; round++) {
		EXPECT_EQ(PINBUF_REFUSED_PLACEMENT,
			  take_all_huge_pages(self->device, HUGE_PAGE).limit);
		fd = create(self->device, size);
		ASSERT_GE(fd, 0);
		if (info_of(fd).huge_bytes < size / 2 || round == 50)
			break;
		close(fd);
	}
	EXPECT_LT(info_of(fd).huge_bytes, size / 2);
	stamp(map(fd, size), size, 0);
	EXPECT_TRUE(stamped(map(fd, size), size, 0));
}

TEST_F(pinbuf, a_large_create_yields_the_cpu_and_ends_when_killed)
{
	uint64_t size = machine_bytes() / 2, last_id = info_of(create(self->device, PAGE)).id;
	pid_t child;

	NEED_SYSTEM();
	ASSERT_EQ(0, keep_to_this_cpu());
	child = fork();
	if (!child)
		_exit(create(self->device, size) < 0);

	/* The charge comes before the first page, and an ID only after the last. */
	EXPECT_TRUE(EVENTUALLY(RISE(total_bytes) >= size));
	kill(child, SIGKILL);
	EXPECT_EQ(128 + SIGKILL, test_wait(child));
	EXPECT_EQ(PAGE, RISE(total_bytes));
	EXPECT_EQ(last_id + 1, info_of(create(self->device, PAGE)).id);
}

TEST_HARNESS_MAIN
