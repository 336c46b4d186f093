// SPDX-License-Identifier: GPL-2.0
/* New regions: their sizes, their bytes, their page tables, and how they describe themselves. */
#include <sys/resource.h>

#include "fixture.h"

static long faults(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_minflt + usage.ru_majflt;
}

TEST_F(pinbuf, sizes_round_up_to_pages_and_keep_their_bytes)
{
	const uint64_t sizes[] = { 1, PAGE, PAGE + 1, HUGE_PAGE - PAGE, HUGE_PAGE + PAGE };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct pinbuf_ioc_create args = ARGS(create, .size = sizes[i]);
		int fd = request(self->device, PINBUF_IOC_CREATE, &args);
		uint64_t size = (sizes[i] + PAGE - 1) / PAGE * PAGE;
		unsigned char *first = map(fd, size), *second = map(fd, size);
		struct stat status;

		ASSERT_TRUE(first && second);
		EXPECT_EQ(size, args.size);
		EXPECT_EQ(size, RISE(total_bytes));
		EXPECT_EQ(FD_CLOEXEC, fcntl(fd, F_GETFD));
		ASSERT_EQ(0, fstat(fd, &status));
		EXPECT_EQ(size, (uint64_t)status.st_size);
		stamp(first, size, 0);
		EXPECT_TRUE(stamped(second, size, 0));

		munmap(first, size);
		munmap(second, size);
		close(fd);
		EXPECT_EQ(0, RISE(total_bytes));
	}
}

TEST_F(pinbuf, new_memory_is_zero_where_old_memory_was_not)
{
	uint64_t size = 2 * HUGE_PAGE + 64 * PAGE;

	for (int round = 0; round < 3; round++) {
		unsigned char *bytes = map(self->device, size);

		ASSERT_NE(NULL, bytes);
		EXPECT_TRUE(all_bytes_are(bytes, size, 0));
		memset(bytes, 0xa5, size);
		munmap(bytes, size);
	}
}

TEST_F(pinbuf, each_huge_page_costs_one_fault_and_one_entry)
{
	uint64_t size = 128 * MIB;
	int fd = create(self->device, size);
	unsigned char *bytes = map(fd, size), warm_up[4] __attribute__((aligned(4)));
	long before;

	ASSERT_NE(NULL, bytes);
	ASSERT_EQ(size, info_of(fd).huge_bytes);
	/* Fault in this program's own code first. */
	stamp(warm_up, 1, faults());

	before = faults();
	stamp(bytes, size, 0);
	EXPECT_LE(faults() - before, (long)(size / HUGE_PAGE));
	EXPECT_EQ((long long)size, smaps_bytes(bytes, "FilePmdMapped:"));
}

TEST_F(pinbuf, huge_entries_do_not_depend_on_transparent_huge_pages)
{
	const char *setting = "/sys/kernel/mm/transparent_hugepage/enabled";
	unsigned char *bytes;
	char before[16];

	NEED_SYSTEM();
	ASSERT_EQ(1, sscanf(strchr(read_text(setting), '[') ?: "", "[%15[a-z]", before));
	ASSERT_EQ(0, write_text(setting, "never"));
	bytes = map_as(self->device, 0, HUGE_PAGE, PROT_READ, MAP_SHARED | MAP_POPULATE);
	EXPECT_EQ(HUGE_PAGE, smaps_bytes(bytes, "FilePmdMapped:"));
	EXPECT_EQ(0, write_text(setting, "%s", before));
}

TEST_F(pinbuf, mappings_have_the_alignment_asked_for)
{
	for (uint64_t alignment = 1; alignment <= GIB; alignment *= 8) {
		int fd = request(self->device, PINBUF_IOC_CREATE,
				 &ARGS(create, .size = 2 * PAGE, .alignment = alignment));
		unsigned char *whole = map(fd, 2 * PAGE);
		unsigned char *tail = map_as(fd, PAGE, PAGE, PROT_READ, MAP_SHARED);

		ASSERT_TRUE(whole && tail);
		EXPECT_EQ(0, (uintptr_t)whole % alignment);
		EXPECT_EQ(0, ((uintptr_t)tail - PAGE) % alignment);
		EXPECT_EQ(alignment < PAGE ? PAGE : alignment, info_of(fd).alignment);
		munmap(whole, 2 * PAGE);
		munmap(tail, PAGE);
	}
}

TEST_F(pinbuf, mapping_the_device_gives_a_fresh_region_each_time)
{
	unsigned char *first = map(self->device, HUGE_PAGE), *second = map(self->device, HUGE_PAGE);

	ASSERT_TRUE(first && second);
	EXPECT_EQ(2, RISE(regions));
	first[0] = 1;
	EXPECT_EQ(0, second[0]);
	EXPECT_EQ((long long)HUGE_PAGE, smaps_bytes(first, "FilePmdMapped:"));

	munmap(first, HUGE_PAGE);
	EXPECT_EQ(HUGE_PAGE, RISE(total_bytes));
	EXPECT_EQ(NULL, map_as(self->device, PAGE, PAGE, PROT_READ, MAP_SHARED));
	EXPECT_EQ(EINVAL, errno);
	EXPECT_EQ(NULL, map_as(self->device, 0, PAGE, PROT_READ, MAP_PRIVATE));
	EXPECT_EQ(EINVAL, errno);
}

TEST_F(pinbuf, a_device_opened_for_reading_only_answers_queries)
{
	int device = open(PINBUF_DEVICE_PATH, O_RDONLY);

	EXPECT_EQ(HUGE_PAGE, counters(device).huge_page_bytes);
	EXPECT_EQ(-EBADF, create(device, PAGE));
	EXPECT_EQ(-EBADF, pin(device, map_anonymous(PAGE, MADV_NOHUGEPAGE), PAGE));
	EXPECT_EQ(NULL, map_as(device, 0, PAGE, PROT_READ, MAP_SHARED));
	EXPECT_EQ(EACCES, errno);
}

TEST_F(pinbuf, info_overwrites_all_of_its_output)
{
	struct pinbuf_ioc_create args = ARGS(create, .size = HUGE_PAGE + PAGE, .name = "kv\0junk");
	int fd = request(self->device, PINBUF_IOC_CREATE, &args);
	struct pinbuf_ioc_info info;

	memset(&info, 0xff, sizeof(info));
	info.struct_size = sizeof(info);
	info.flags = 0;
	ASSERT_EQ(0, request(fd, PINBUF_IOC_INFO, &info));
	EXPECT_EQ(HUGE_PAGE + PAGE, info.size);
	EXPECT_EQ(HUGE_PAGE, info.huge_bytes);
	EXPECT_EQ(info.size, info.charged_bytes);
	EXPECT_EQ(0, info.create_flags | info.state);
	EXPECT_EQ(getuid(), info.uid);
	EXPECT_STREQ("kv", info.name);
	EXPECT_TRUE(all_bytes_are(info.name + 2, sizeof(info.name) - 2, 0));
	EXPECT_GT(info_of(create(self->device, PAGE)).id, info.id);
}

TEST_F(pinbuf, proc_describes_a_region_and_escapes_its_name)
{
	int fd = request(self->device, PINBUF_IOC_CREATE,
			 &ARGS(create, .size = HUGE_PAGE, .name = "a/b c\n\033,id=1%\xe9"));
	struct pinbuf_ioc_info info = info_of(fd);
	char expected[256];

	snprintf(expected, sizeof(expected),
		 " pinbuf:region,id=%llu,size=%llu,huge=%llu,node=%d,uid=%u,name=%s\n", info.id,
		 info.size, info.huge_bytes, info.node, info.uid, "a/b%20c%0A%1B%2Cid%3D1%25%E9");
	EXPECT_EQ((long long)info.id,
		  number_after(read_text(proc_path("fdinfo", fd)), "pinbuf_id:"));
	EXPECT_EQ((long long)HUGE_PAGE,
		  number_after(read_text(proc_path("fdinfo", fd)), "pinbuf_size:"));
	EXPECT_NE(NULL, strstr(read_text(proc_path("fdinfo", fd)), "pinbuf_name:\ta/b%20c%0A"));

	ASSERT_NE(NULL, map(fd, HUGE_PAGE));
	close(fd);
	EXPECT_NE(NULL, strstr(read_text("/proc/self/maps"), expected));
}

TEST_F(pinbuf, the_longest_name_fits_even_when_all_of_it_is_escaped)
{
	struct pinbuf_ioc_create args = ARGS(create, .size = PAGE);
	char link[512] = "";
	int fd;

	memset(args.name, '\n', sizeof(args.name) - 1);
	fd = request(self->device, PINBUF_IOC_CREATE, &args);
	ASSERT_GT(readlink(proc_path("fd", fd), link, sizeof(link) - 1), 0);
	EXPECT_EQ(strlen("name=") + 3 * (sizeof(args.name) - 1), strlen(strstr(link, "name=")));
}

TEST_F(pinbuf, sysfs_agrees_with_the_device)
{
	struct pinbuf_ioc_device_info info;

	ASSERT_GE(export_part(create(self->device, HUGE_PAGE + PAGE), 0, PAGE), 0);
	ASSERT_GE(pin(self->device, map_anonymous(PAGE, MADV_NOHUGEPAGE), PAGE), 0);
	ASSERT_EQ(-EFBIG, create(self->device, UINT64_MAX));
	EXPECT_EQ(HUGE_PAGE + 2 * PAGE, RISE(total_bytes));
	EXPECT_EQ(HUGE_PAGE + 2 * PAGE, RISE(user_bytes));
	EXPECT_EQ(HUGE_PAGE, RISE(huge_bytes));
	EXPECT_TRUE(RISE(regions) == 1 && RISE(pins) == 1 && RISE(exports) == 1);
	EXPECT_EQ(1, RISE(refusals));

	info = counters(self->device);
	EXPECT_GE(info.peak_bytes, info.total_bytes);
#define EXPECT_IN_SYSFS(field) EXPECT_EQ(info.field, read_number("/sys/class/misc/pinbuf/" #field))
	EXPECT_IN_SYSFS(total_bytes);
	EXPECT_IN_SYSFS(peak_bytes);
	EXPECT_IN_SYSFS(huge_bytes);
	EXPECT_IN_SYSFS(regions);
	EXPECT_IN_SYSFS(pins);
	EXPECT_IN_SYSFS(exports);
	EXPECT_IN_SYSFS(refusals);
}

TEST_F(pinbuf, mapped_regions_need_no_descriptors)
{
	const int count = test_on_debug_kernel() ? 200 : 10000;

	ASSERT_EQ(0, setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 16, 16 }));
	for (int i = 0; i < count; i++)
		ASSERT_NE(NULL, map(self->device, PAGE));
	EXPECT_EQ(count, RISE(regions));
}

TEST_HARNESS_MAIN
