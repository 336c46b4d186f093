// SPDX-License-Identifier: GPL-2.0
/*
 * Pinned files on real filesystems, and the identity of files across mounts.
 * selftest: where=guest timeout=1200
 */
#include <sys/mount.h>

#include "lib/region/shortage.h"
#include "support/example.h"

#define MOUNT "/tmp/pinbuf-mount"
#define MODEL MOUNT "/model"
#define SIZE (MiB(12) + 5)

static struct pinbuf *pin_file(const char *path)
{
	return pinbuf_load(path, 0, PINBUF_TO_END,
			   OPTS(pinbuf_load_opts, .mode = PINBUF_FILE_MAP,
				.flags = PINBUF_FILE_PIN));
}

static void drop_caches(void)
{
	sync();
	CHECK(!write_number("/proc/sys/vm/drop_caches", 3));
}

FIXTURE(disk){};

FIXTURE_VARIANT(disk)
{
	const char *type, *format;
};

FIXTURE_VARIANT_ADD(disk, ext4){ "ext4", "mkfs.ext4 -qF -b 4096 -O ^has_journal -E nodiscard" };
FIXTURE_VARIANT_ADD(disk, xfs){ "xfs", "mkfs.xfs -qfK" };

FIXTURE_SETUP(disk)
{
	NEED_SYSTEM();
	NEED_DISK();
	NEED(!test_on_debug_kernel() || strcmp(variant->type, "xfs"), "needs a kernel with XFS");
	ASSERT_EQ(0, shell("modprobe -a crypto-crc32c %s; %s $PINBUF_TEST_DISK; mkdir -p " MOUNT ";"
			   "mount $PINBUF_TEST_DISK " MOUNT "; cp %s " MODEL,
			   variant->type, variant->format, test_file(SIZE, 0)));
	drop_caches();
}

FIXTURE_TEARDOWN_PARENT(disk)
{
	EXPECT_TRUE(EVENTUALLY(!umount(MOUNT) || errno != EBUSY));
}

struct sample {
	char *start;
	uint64_t *frames;
};

static size_t count_moved(const struct sample *sample)
{
	/* Moving a page starts with unmapping it, and fails only after that. */
	CHECK(is_intact(sample->start, SIZE, 0));
	return pages_moved(sample->start, SIZE, sample->frames);
}

static bool has_moved(const void *sample)
{
	return count_moved(sample);
}

static struct sample sample_of(struct pinbuf *buf)
{
	CHECK(buf && is_intact(pinbuf_data(buf), SIZE, 0));
	return (struct sample){ pinbuf_data(buf), frames_of(pinbuf_data(buf), SIZE) };
}

/* Compaction passes over huge pages, so this caches two files in small ones, with holes between. */
static void read_interleaved(const char *first, const char *second)
{
	int files[] = { open(first, O_RDONLY), open(second, O_RDONLY) };
	size_t size = 4 * (SIZE - SIZE % PAGE);
	char *holes = map_pages(size / PAGE);
	static char part[KiB(128)];

	CHECK(!madvise(holes, size, MADV_NOHUGEPAGE));
	for (size_t at = 0; at + sizeof(part) <= SIZE; at += sizeof(part)) {
		for (size_t i = 0; i < 2; i++) {
			CHECK(!posix_fadvise(files[i], 0, 0, POSIX_FADV_RANDOM));
			CHECK(read(files[i], part, sizeof(part)) == sizeof(part));
		}
		memset(holes + 4 * at, 1, 4 * sizeof(part));
	}
	munmap(holes, size);
}

TEST_F(disk, pinned_pages_stay_where_locked_ones_move)
{
	struct pinbuf_load_opts *map = OPTS(pinbuf_load_opts, .mode = PINBUF_FILE_MAP);
	struct sample pinned, control;
	struct pinbuf *locked;

	NEED_DEVICE_BACKEND();
	ASSERT_EQ(0, shell("cp " MODEL " " MOUNT "/control"));
	drop_caches();
	ASSERT_EQ(0, prepare_compaction());
	read_interleaved(MODEL, MOUNT "/control");
	pinned = sample_of(pin_file(MODEL));
	locked = pinbuf_load(MOUNT "/control", 0, SIZE, map);
	ASSERT_EQ(0, pinbuf_map_lock(locked));
	control = sample_of(locked);
	ASSERT_EQ(0, compact_until(has_moved, &control));
	TH_LOG("compaction moved %zu of the control's %zu pages", count_moved(&control),
	       SIZE / PAGE);
	EXPECT_LT(0, count_moved(&control));
	EXPECT_EQ(0, count_moved(&pinned));

	/* Unmapped, so that nothing but the pin keeps them in the cache. */
	pinbuf_unref(locked);
	ASSERT_EQ(0, madvise(pinned.start, SIZE, MADV_DONTNEED));
	drop_caches();
	EXPECT_EQ(0, shell("[ $(fincore -nbo RES " MOUNT "/control) -lt 1048576 ]"));
	EXPECT_EQ(0, count_moved(&pinned));
}

TEST_F(disk, cold_file_is_pinned_on_huge_pages_and_outlasts_every_change)
{
	bool has_folios = test_kernel_at_least(6, 17) || !strcmp(variant->type, "xfs");
	struct pinbuf *buf = pin_file(MODEL);
	size_t huge;

	ASSERT_TRUE(buf && is_intact(pinbuf_data(buf), SIZE, 0));
	ASSERT_EQ(0, pinbuf_huge_bytes(pinbuf_data(buf), SIZE, &huge));
	TH_LOG("%s, %zu of %zu bytes on huge pages",
	       pinbuf_guarantee_name(pinbuf_guarantee_of(buf)), huge, SIZE);
	if (has_folios)
		EXPECT_LE(SIZE / 2, huge);
	ASSERT_EQ(0, shell("printf new | dd of=" MODEL " conv=notrunc,fsync status=none"));
	EXPECT_EQ(0, memcmp("new", pinbuf_data(buf), 3));
	ASSERT_EQ(0, shell("truncate -s 3000000 " MODEL "; sync; rm " MODEL));
	drop_caches();
	EXPECT_TRUE(is_intact((char *)pinbuf_data(buf) + 3, 3000000 - 3, 3));
	EXPECT_LE(SIZE, kernel_bytes());
	pinbuf_unref(buf);
	EXPECT_EQ(0, kernel_bytes());
}

TEST_F(disk, soft_roce_reads_from_a_pinned_file)
{
	NEED(test_kernel_at_least(6, 2), "needs RDMA that pins without writing");
	ASSERT_EQ(0, start_soft_roce());
	EXPECT_EQ(0, shell("$PINBUF_TEST_BUILD/examples/rdma pinbuf_rxe 1 " MODEL
			   " | grep 'wrote %zu bytes'",
			   SIZE));
	EXPECT_EQ(0, stop_soft_roce());
}

FIXTURE(room)
{
	long long kills;
	uint64_t cap;
};

FIXTURE_SETUP(room)
{
	NEED_SYSTEM();
	NEED_DISK_DIR();
	self->kills = oom_kills();
	/* Or the module's cap would come before the machine's memory. */
	self->cap = read_number(MAX_TOTAL);
	ASSERT_EQ(0, write_number(MAX_TOTAL, 8 * self->cap));
}

FIXTURE_TEARDOWN_PARENT(room)
{
	EXPECT_EQ(self->kills, oom_kills());
	EXPECT_EQ(0, write_number(MAX_TOTAL, self->cap));
	EXPECT_TRUE(EVENTUALLY(!rmdir(CGROUP) || errno == ENOENT));
}

/* Holes cost an emulated disk nothing, and take as much of the page cache. */
static const char *hollow_file(size_t size)
{
	const char *path = test_file(0, 0);

	CHECK(!truncate(path, (off_t)size));
	return path;
}

static const char *held;

static void pin_and_hold(int number, enum pinbuf_memory memory)
{
	racers->granted += !!pin_file(held);
	racers->answered++;
	(void)EVENTUALLY(racers->answered == 3);
}

TEST_F(room, pinned_file_takes_a_cgroups_room_once)
{
	const char *second = hollow_file(MiB(80));
	struct pinbuf *first;

	held = hollow_file(MiB(100));
	ASSERT_EQ(0, join_cgroup(MiB(160)));
	first = pin_file(held);
	ASSERT_NE(NULL, first);
	for (size_t i = 0; i < ARRAY_SIZE(memories); i++)
		EXPECT_TRUE(was_refused_by_cgroup(new_region(MiB(80), memories[i])));
	EXPECT_TRUE(was_refused_by_cgroup(pin_file(second)));
	EXPECT_EQ(3, race(3, pin_and_hold, PINBUF_MEMORY_SHARED));
	EXPECT_EQ(3, (int)racers->granted);
	pinbuf_unref(first);
	EXPECT_NE(NULL, pin_file(second));
}

TEST_F(room, pinned_file_takes_the_machines_room)
{
	size_t size = room_left().bytes;

	ASSERT_NE(NULL, pin_file(hollow_file(MiB(300))));
	for (size_t i = 0; i < ARRAY_SIZE(memories); i++) {
		EXPECT_EQ(ENOMEM, error_of(new_region(size - MiB(100), memories[i])));
		EXPECT_TRUE(error_says("the machine's memory"));
	}
}

TEST_F(room, eviction_sends_the_whole_pages_of_a_pageable_buffer_to_swap)
{
	struct pinbuf_opts *opts =
		OPTS(pinbuf_opts, .flags = PINBUF_NEW_PAGEABLE, .alignment = PAGE);
	struct pinbuf *buf = pinbuf_new(64 * PAGE, opts);
	char *data = filled(pinbuf_data(buf), 64 * PAGE, 0);
	size_t absent = 0;
	uint64_t *frames;

	ASSERT_EQ(0, start_swap());
	EXPECT_EQ(0, pinbuf_evict(buf, 1, 64 * PAGE - 2));
	frames = frames_of(data, 64 * PAGE);
	for (size_t i = 0; i < 64; i++)
		absent += !frames[i];
	/* Another CPU may still be listing a few. */
	EXPECT_TRUE(frames[0] && frames[63] && absent > 30);
	EXPECT_TRUE(is_intact(data, 64 * PAGE, 0));
	EXPECT_EQ(0, stop_swap());
}

static struct pinbuf_file_id id_after(const char *command, const char *path)
{
	struct pinbuf_file_id id = { .struct_size = sizeof(id) };
	int fd;

	CHECK(!shell("cd /tmp; %s", command));
	fd = open(path, O_RDONLY);
	CHECK(!pinbuf_identify(fd, &id) && !close(fd));
	return id;
}

#define REMOUNT "umount " MOUNT "; mount $PINBUF_TEST_DISK " MOUNT
/* A coarse clock is now and then at a whole second, which would look like a fixed time. */
#define STAMP(path) "while stat -c %z " path " | grep -q '[.]0* '; do chmod 600 " path "; done;"
#define OVERLAY(name)                                                                   \
	"cd " MOUNT "; mkdir -p " name " up" name " work" name "; mount -t overlay -o " \
	"lowerdir=low,upperdir=up" name ",workdir=work" name " overlay " name

TEST_F(disk, identity_lasts_across_mounts_and_overlays_unless_times_may_be_fixed)
{
	uint64_t key = id_after(STAMP(MODEL), MODEL).key;
	struct pinbuf_file_id lower, upper;

	EXPECT_EQ(key, id_after(REMOUNT, MODEL).key);
	lower = id_after("mkdir " MOUNT "/low; mv " MODEL " " MOUNT
			 "/low;" STAMP(MOUNT "/low/model") OVERLAY("a"),
			 MOUNT "/a/model");
	EXPECT_EQ(lower.key, id_after(OVERLAY("b"), MOUNT "/b/model").key);
	upper = id_after("chmod 400 " MOUNT "/a/model", MOUNT "/a/model");
	EXPECT_TRUE(upper.file == lower.file && upper.version == lower.version);

	/* Such small inodes have whole seconds, as an image with fixed times does. */
	key = id_after("umount " MOUNT "/a " MOUNT "/b " MOUNT ";"
		       "mkfs.ext4 -qF -I 128 -O ^has_journal -E nodiscard $PINBUF_TEST_DISK;"
		       "mount $PINBUF_TEST_DISK " MOUNT "; echo 1 >" MODEL,
		       MODEL)
		      .key;
	EXPECT_EQ(key, id_after(":", MODEL).key);
	if (test_kernel_at_least(6, 8))
		EXPECT_NE(key, id_after(REMOUNT, MODEL).key);
}

TEST_HARNESS_MAIN
