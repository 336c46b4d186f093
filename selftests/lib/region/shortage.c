// SPDX-License-Identifier: GPL-2.0
/*
 * At a limit of memory, a request is refused and nobody is killed; below it, it is granted.
 * selftest: where=guest timeout=900 vm="--memory 768M --hardware numa"
 */
#include <linux/mempolicy.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/time.h>

#include "shortage.h"

#define MARGIN MiB(28)

static void limit_to(size_t limit)
{
	enter(CGROUP, "memory.max", limit);
}

/* The room is as reported, between the two bounds: that much is granted, and more is refused. */
static void expect_room(size_t least, size_t most, const char *limit)
{
	for (size_t i = 0; i < ARRAY_SIZE(memories); i++) {
		struct pinbuf_room room;
		struct pinbuf *buf;
		size_t rest;

		/* io_uring lets go of the last region a moment later. */
		CHECK(EVENTUALLY((room = room_left()).bytes > least));
		CHECK(room.bytes < most && strstr(room.limited_by, limit));
		CHECK(error_of(new_region(most, memories[i])) == ENOMEM && error_says(limit));
		buf = new_region(room.bytes, memories[i]);
		CHECK(buf);
		rest = room_left().bytes;
		pinbuf_unref(buf);
		CHECK(EVENTUALLY(room_left().bytes > rest + room.bytes / 2));
	}
}

FIXTURE(shortage)
{
	long long kills;
	uint64_t cap;
};

FIXTURE_SETUP(shortage)
{
	NEED_SYSTEM();
	NEED_DISK();
	NEED_DISK_DIR();
	self->kills = oom_kills();
	/* Or the module's cap would come before the machine's memory. */
	self->cap = read_number(MAX_TOTAL);
	ASSERT_EQ(0, write_number(MAX_TOTAL, 8 * self->cap));
}

static bool is_removed(const char *path)
{
	return !rmdir(path) || errno == ENOENT;
}

FIXTURE_TEARDOWN_PARENT(shortage)
{
	EXPECT_EQ(self->kills, oom_kills());
	EXPECT_EQ(0, write_number(MAX_TOTAL, self->cap));
	EXPECT_TRUE(EVENTUALLY(is_removed(CGROUP "/inner") && is_removed(CGROUP)));
	swapoff(getenv("PINBUF_TEST_DISK"));
}

static void take_130_mib_unchecked(int number, enum pinbuf_memory memory)
{
	setenv("PINBUF_ROOM_CHECK", "off", 1);
	CHECK(new_region(MiB(130), memory));
}

TEST_F(shortage, swap_is_no_room_in_a_cgroup_unless_the_check_is_off)
{
	ASSERT_EQ(0, swap_to_disk());
	limit_to(MiB(200));
	start_idler(MiB(80));
	for (size_t i = 0; i < ARRAY_SIZE(memories); i++)
		EXPECT_EQ(1, race(1, ask_for_130_mib_in_vain, memories[i]));
	EXPECT_EQ(1, race(1, take_130_mib_unchecked, PINBUF_MEMORY_PRIVATE));
}

TEST_F(shortage, memory_high_is_a_limit)
{
	limit_to(MiB(200));
	ASSERT_EQ(0, write_number(CGROUP "/memory.high", MiB(80)));
	expect_room(MiB(56), MiB(70), "the cgroup's memory.high");
	EXPECT_EQ(MiB(80), room_left().cgroup_limit);
	EXPECT_EQ(0, number_after(read_text(CGROUP "/memory.events"), "high "));
}

static void expect_the_room_of_node_1(void)
{
	const char *meminfo = read_text("/sys/devices/system/node/node1/meminfo");
	size_t total = KiB(number_after(meminfo, "MemTotal:"));

	expect_room(total / 4, total, "NUMA nodes");
}

TEST_F(shortage, a_policy_that_binds_to_a_node_is_a_limit)
{
	/* The second counts round the two nodes. */
	ASSERT_EQ(0,
		  syscall(SYS_set_mempolicy, MPOL_BIND | MPOL_F_RELATIVE_NODES, &(long){ 8 }, 8L));
	EXPECT_NE(NULL, strstr(room_left().limited_by, "NUMA nodes"));
	ASSERT_EQ(0, syscall(SYS_set_mempolicy, MPOL_BIND, &(long){ 2 }, 8L));
	expect_the_room_of_node_1();
}

#define NEED_CONTROLLER(name)                                                \
	NEED(!write_text("/sys/fs/cgroup/cgroup.subtree_control", "+" name), \
	     "needs the cgroup controller " name)

TEST_F(shortage, so_is_a_cpuset_even_where_policies_cannot_be_read)
{
	NEED_CONTROLLER("cpuset");
	/* One stays. As the last cpuset goes, Linux patches hot code, and QEMU may run it stale. */
	ASSERT_TRUE(!mkdir(CGROUP "-lasting", 0755) || errno == EEXIST);
	enter(CGROUP, "cpuset.mems", 1);
	refuse_call(SYS_get_mempolicy, ANY_ARGUMENT, EPERM);
	expect_the_room_of_node_1();
}

TEST_F(shortage, a_cgroups_hugetlb_limit_is_named)
{
	const struct pinbuf_region_opts *opts =
		OPTS(pinbuf_region_opts, .flags = PINBUF_REGION_HUGETLB);

	NEED_DEVICE_BACKEND();
	NEED_CONTROLLER("hugetlb");
	enter(CGROUP, "hugetlb.2MB.max", MiB(2));
	ASSERT_EQ(0, write_number("/proc/sys/vm/nr_hugepages", 2));
	EXPECT_NE(NULL, pinbuf_new_region(MiB(2), opts));
	EXPECT_EQ(ENOMEM, error_of(pinbuf_new_region(MiB(2), opts)));
	EXPECT_TRUE(error_says("the cgroup's hugetlb limit, 2097152 bytes with 2097152 in use"));
	EXPECT_EQ(0, write_number("/proc/sys/vm/nr_hugepages", 0));
}

static void ask_for_120_mib_in_vain(int number, enum pinbuf_memory memory)
{
	CHECK(was_refused_by_cgroup(new_region(MiB(120), memory)));
}

/* With 120 MiB locked in a cgroup of 200. Some kernels list large locked pages as fit to reclaim. */
static void expect_no_room_for_as_much_again(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(memories); i++) {
		ask_for_120_mib_in_vain(0, memories[i]);
		CHECK(race(1, ask_for_120_mib_in_vain, memories[i]) == 1);
	}
	CHECK(read_number(CGROUP "/memory.peak") < MiB(150));
}

TEST_F(shortage, a_second_request_that_does_not_fit_is_refused)
{
	limit_to(MiB(200));
	ask_twice_for_120_mib();
}

TEST_F(shortage, a_shared_region_is_not_taken_for_room)
{
	ASSERT_EQ(0, swap_to_disk());
	limit_to(MiB(200));
	ASSERT_NE(NULL, new_region(MiB(120), PINBUF_MEMORY_SHARED));
	expect_no_room_for_as_much_again();
}

static int sockets[2];

static void send_120_mib(int number, enum pinbuf_memory memory)
{
	struct pinbuf *buf = pinbuf_new_region(MiB(120), OPTS(pinbuf_region_opts,
							      .flags = PINBUF_REGION_SHAREABLE));

	CHECK(!pinbuf_send(sockets[0], buf, NULL));
}

TEST_F(shortage, a_region_whose_sender_has_gone_is_not_taken_for_room)
{
	ASSERT_EQ(0, swap_to_disk());
	limit_to(MiB(200));
	ASSERT_EQ(0, socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets));
	ASSERT_EQ(1, race(1, send_120_mib, PINBUF_MEMORY_SHARED));
	ASSERT_NE(NULL, pinbuf_receive(sockets[1], NULL, NULL));
	expect_no_room_for_as_much_again();
}

TEST_F(shortage, a_locked_file_map_is_not_taken_for_room)
{
	char folder[] = "/tmp/huge-XXXXXX";
	struct pinbuf *map;
	int file;

	ASSERT_EQ(0, swap_to_disk());
	limit_to(MiB(200));
	ASSERT_EQ(0, mount("none", mkdtemp(folder), "tmpfs", 0, "huge=always"));
	file = open(folder, O_TMPFILE | O_RDWR, 0600);
	ASSERT_EQ(0, umount2(folder, MNT_DETACH) || rmdir(folder));
	ASSERT_EQ(0, posix_fallocate(file, 0, MiB(120)));
	map = pinbuf_load_fd(file, 0, MiB(120), OPTS(pinbuf_load_opts, .mode = PINBUF_FILE_MAP));
	ASSERT_EQ(0, pinbuf_map_lock(map));
	expect_no_room_for_as_much_again();
}

TEST_F(shortage, the_page_cache_makes_room)
{
	static char chunk[KiB(64)];
	int file = open(getenv("PINBUF_TEST_DIR"), O_TMPFILE | O_RDWR, 0600);

	limit_to(MiB(48));
	/* Reading a hole fills the cache with no I/O. */
	ASSERT_EQ(0, ftruncate(file, MiB(40)));
	for (size_t i = 0; i < ARRAY_SIZE(memories); i++) {
		struct pinbuf *buf;

		for (off_t at = 0; pread(file, chunk, sizeof(chunk), at) > 0; at += sizeof(chunk))
			;
		buf = new_region(MiB(28), memories[i]);
		EXPECT_NE(NULL, buf);
		pinbuf_unref(buf);
	}
}

TEST_F(shortage, stepping_down_from_the_limit_ends_within_the_margin)
{
	limit_to(MiB(256));
	expect_room(MiB(208), MiB(256) - MARGIN, "the cgroup's limit");
	for (size_t i = 0; i < ARRAY_SIZE(memories); i++) {
		size_t size = MiB(256);
		struct pinbuf *buf;

		while (!(buf = new_region(size, memories[i]))) {
			ASSERT_TRUE(was_refused_by_cgroup(buf));
			/* Nothing is granted within the margin, and a guest is slow. */
			size -= size > MiB(256) - MARGIN ? MiB(2) : KiB(64);
		}
		EXPECT_GT(size, MiB(256 - 40));
		/* The program can go on. */
		munmap(memset(map_pages(MiB(16) / PAGE), 1, MiB(16)), MiB(16));
		pinbuf_unref(buf);
	}
}

static void *fill_with_small_regions(void *number)
{
	struct pinbuf *buf;

	while ((buf = new_region(KiB(256), memories[(size_t)number % 2])))
		;
	CHECK(was_refused_by_cgroup(buf));
	return NULL;
}

TEST_F(shortage, threads_that_take_small_regions_are_refused_too)
{
	limit_to(MiB(48));
	on_threads(4, fill_with_small_regions);
	EXPECT_GT(held_bytes(), MiB(32));
}

TEST_F(shortage, four_processes_that_ask_at_once_all_survive)
{
	limit_to(MiB(200));
	ask_four_times_at_once(MiB(96), "the cgroup's limit");
}

/* None of them has much that could go to swap, so the margin has to stay free. */
TEST_F(shortage, regions_that_others_are_filling_are_not_taken_for_room)
{
	ASSERT_EQ(0, swap_to_disk());
	limit_to(MiB(200));
	ask_four_times_at_once(MiB(96), "the cgroup's limit");
	EXPECT_LT(read_number(CGROUP "/memory.peak"), MiB(195));
}

static void stop_past_32_mib(int signal)
{
	static bool stopped;

	if (!stopped && read_number(CGROUP "/memory.current") > MiB(32)) {
		stopped = true;
		raise(SIGSTOP);
	}
}

/* With no workers, the signal comes between two portions. */
static struct pinbuf *new_region_paused(size_t size, enum pinbuf_memory memory)
{
	const struct sigaction action = { .sa_handler = stop_past_32_mib, .sa_flags = SA_RESTART };
	const struct timeval tick = { .tv_usec = 1000 };

	CHECK(!pinbuf_set_threads(0) && !sigaction(SIGPROF, &action, NULL));
	CHECK(!setitimer(ITIMER_PROF, &(struct itimerval){ tick, tick }, NULL));
	return new_region(size, memory);
}

/* Its rest would not fit beside the second request, so it is the one to be refused. */
TEST_F(shortage, a_paused_job_holds_up_no_neighbour)
{
	limit_to(MiB(200));
	for (size_t i = 0; i < ARRAY_SIZE(memories); i++) {
		struct pinbuf *buf;
		pid_t paused;

		ASSERT_TRUE(EVENTUALLY(read_number(CGROUP "/memory.current") < MiB(16)));
		paused = fork();
		if (!paused)
			_exit(!was_refused_by_cgroup(new_region_paused(MiB(150), memories[i])));
		ASSERT_EQ(paused, waitpid(paused, NULL, WUNTRACED));
		buf = new_region(MiB(60), memories[i]);
		EXPECT_NE(NULL, buf);
		kill(paused, SIGCONT);
		EXPECT_EQ(0, test_wait(paused));
		pinbuf_unref(buf);
	}
}

/* A busy machine makes few requests in the time given. */
#define LEAST_GRANTED 200
#define LEAST_REFUSED 20

static uint64_t seed;

static void allocate_and_free_at_random(int number, enum pinbuf_memory memory)
{
	time_t end = time(NULL) + strtol(getenv("PINBUF_TEST_SECONDS") ?: "4", NULL, 10);
	uint64_t random = seed + (uint64_t)number;
	struct pinbuf *held[6] = { 0 };

	pinbuf_set_idle_limit(0);
	while (time(NULL) < end || racers->granted < LEAST_GRANTED ||
	       racers->answered - racers->granted < LEAST_REFUSED) {
		size_t size = test_random_size(&random, MiB(1), MiB(64)) - KiB(1020);
		struct pinbuf **slot = &held[test_random_below(&random, ARRAY_SIZE(held))];
		uint64_t source = test_random_below(&random, 3);

		pinbuf_unref(*slot);
		*slot = source < 2 ? new_region(size, memories[source]) : pinbuf_new(size, NULL);
		CHECK(*slot || was_refused_by_cgroup(*slot));
		racers->answered++;
		racers->granted += !!*slot;
		/* Ordinary memory comes and goes too, within the margin. */
		munmap(memset(map_pages(16), 1, 16 * PAGE), 16 * PAGE);
	}
}

static void race_at_the_edge_of_a_cgroup(void)
{
	seed = test_seed();
	limit_to(MiB(256));
	CHECK(race(8, allocate_and_free_at_random, 0) == 8);
	printf("# %d of %d requests were granted\n", racers->granted, racers->answered);
}

TEST_F(shortage, eight_processes_at_the_edge_of_a_cgroup_all_survive)
{
	race_at_the_edge_of_a_cgroup();
}

TEST_F(shortage, eight_processes_at_the_edge_of_a_cgroup_with_swap_all_survive)
{
	ASSERT_EQ(0, swap_to_disk());
	race_at_the_edge_of_a_cgroup();
}

static size_t available_bytes(void)
{
	return KiB(number_after(read_text("/proc/meminfo"), "MemAvailable:"));
}

TEST_F(shortage, the_machines_room_is_granted_after_its_figures_have_moved)
{
	struct pinbuf_room room = room_left();

	EXPECT_STREQ("the machine's memory", room.limited_by);
	EXPECT_GT(room.bytes, available_bytes() - MiB(96));
	memset(map_pages(MiB(12) / PAGE), 1, MiB(12));
	EXPECT_NE(NULL, new_region(room.bytes, PINBUF_MEMORY_PRIVATE));
}

TEST_F(shortage, four_processes_that_ask_the_machine_for_half_all_survive)
{
	ask_four_times_at_once(available_bytes() / 2, "the machine's memory");
}

TEST_F(shortage, four_processes_that_ask_a_machine_with_swap_for_half_all_survive)
{
	ASSERT_EQ(0, swap_to_disk());
	ask_four_times_at_once(available_bytes() / 2, "the machine's memory");
}

static void displace_an_idler(int number, enum pinbuf_memory memory)
{
	start_idler(MiB(250));
	CHECK(new_region(available_bytes() + MiB(100), memory));
}

TEST_F(shortage, the_machine_swaps_an_idle_process_out_to_make_room)
{
	/* More than the machine's memory, so that writes to a slow disk cannot take all of it. */
	ASSERT_EQ(0, swap_to_disk_of(MiB(1024)));
	for (size_t i = 0; i < ARRAY_SIZE(memories); i++) {
		ASSERT_TRUE(EVENTUALLY(available_bytes() > MiB(350)));
		EXPECT_EQ(1, race(1, displace_an_idler, memories[i]));
	}
}

TEST_F(shortage, pages_that_were_written_to_a_full_swap_are_not_taken_for_room)
{
	size_t size = MiB(128);

	ASSERT_EQ(0, swap_to_disk_of(size));
	ASSERT_EQ(0, madvise(memset(map_pages(size / PAGE), 1, size), size, MADV_PAGEOUT));
	for (size_t i = 0; i < ARRAY_SIZE(memories); i++) {
		EXPECT_EQ(NULL, new_region(available_bytes() + MiB(64), memories[i]));
		EXPECT_TRUE(error_says("the machine's memory"));
	}
}

/* Linux 6.1 registers none of the module's regions, so nothing lingers there. */
static void take_the_cap_and_register_it(int number, enum pinbuf_memory memory)
{
	struct pinbuf *buf = new_region(MiB(16), memory);
	long ring = syscall(SYS_io_uring_setup, 1, (uint64_t[15]){ 0 });

	CHECK(buf);
	CHECK(!syscall(SYS_io_uring_register, ring, 0, &(struct iovec){ pinbuf_data(buf), MiB(16) },
		       1) ||
	      !test_kernel_at_least(6, 5));
}

TEST_F(shortage, a_successor_gets_the_cap_that_a_job_held_in_io_uring)
{
	NEED_DEVICE_BACKEND();
	ASSERT_EQ(0, write_number(MAX_TOTAL, MiB(16)));
	for (int i = 0; i < 15; i++)
		CHECK(race(1, take_the_cap_and_register_it, memories[i % 3 == 2]) == 1);
}

TEST_HARNESS_MAIN
