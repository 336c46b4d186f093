// SPDX-License-Identifier: GPL-2.0
/* Reading: shared reads, the caller's memory, progress and options. */
#include "common/library.h"
#include "lib/file/support/files.h"

#define REPORT                                                   \
	{                                                        \
		.struct_size = sizeof(struct pinbuf_file_report) \
	}

TEST(neighbours_share_reads_but_not_bytes)
{
	const char *path = test_file(MiB(2), 0);
	struct pinbuf_file_report report = REPORT;
	struct pinbuf_file_range ranges[1000];
	struct pinbuf *bufs[1000];

	for (size_t i = 0; i < 1000; i++)
		ranges[i] = (struct pinbuf_file_range){ (999 - i) * 200, i % 2 ? 150 : 300 };
	ASSERT_EQ(0, pinbuf_load_ranges(path, ranges, 1000, bufs, LOAD(.report = &report)));
	EXPECT_EQ(1, report.transfers);
	for (size_t i = 0; i < 1000; i++) {
		ASSERT_TRUE(holds_pattern(bufs[i], ranges[i].offset, ranges[i].size));
		memset(pinbuf_data(bufs[i]), 0, ranges[i].size);
		pinbuf_unref(bufs[i]);
	}

	for (size_t i = 0; i < 16; i++)
		ranges[i] = (struct pinbuf_file_range){ 1 + i * 100000, 100000 };
	ASSERT_EQ(0, pinbuf_load_ranges(path, ranges, 16, bufs, LOAD(.report = &report)));
	EXPECT_EQ(1, report.transfers);
	EXPECT_EQ(0, report.staged_bytes);
	for (size_t i = 0; i < 16; i++)
		EXPECT_TRUE(consume_pattern(bufs[i], ranges[i].offset, 100000));
}

TEST(distant_ranges_do_not_read_what_lies_between)
{
	static const struct pinbuf_file_range ranges[] = { { 0, 10 }, { 100000, 10 } };
	struct pinbuf_file_report report = REPORT;
	struct pinbuf *bufs[2];

	ASSERT_EQ(0, pinbuf_load_ranges(test_file(MiB(1), 0), ranges, 2, bufs,
					LOAD(.report = &report)));
	EXPECT_EQ(20, report.buffered_bytes);
	EXPECT_TRUE(consume_pattern(bufs[0], 0, 10));
	EXPECT_TRUE(consume_pattern(bufs[1], 100000, 10));
}

TEST(big_file_takes_large_reads_on_any_number_of_threads)
{
	const char *path = test_file(MiB(9), 0);
	struct pinbuf_file_report report = REPORT;

	for (int threads = 0; threads <= 4; threads += 4) {
		ASSERT_EQ(0, pinbuf_set_threads(threads));
		EXPECT_TRUE(consume_pattern(pinbuf_load(path, 3, PINBUF_TO_END,
							LOAD(.report = &report)),
					    3, MiB(9) - 3));
		EXPECT_EQ(5, report.transfers);
		EXPECT_EQ(0, report.staged_bytes);
	}
}

TEST(buffers_come_from_the_given_heap)
{
	struct pinbuf_heap *heap = pinbuf_heap_create(NULL);
	struct pinbuf *buf = pinbuf_load(test_file(100, 0), 0, 100, LOAD(.heap = heap));
	struct pinbuf_info info = { .struct_size = sizeof(info) };

	ASSERT_EQ(0, pinbuf_lookup(pinbuf_data(buf), &info));
	EXPECT_EQ(heap, info.heap);
	pinbuf_unref(buf);
	EXPECT_EQ(0, pinbuf_heap_destroy(heap, NULL, NULL));
}

TEST(memory_that_runs_out_midway_leaves_nothing)
{
	static const struct pinbuf_file_range ranges[] = { { 0, 100 }, { 0, MiB(5) } };
	struct pinbuf *bufs[2];

	pinbuf_set_limit(MiB(4));
	EXPECT_EQ(-ENOMEM, pinbuf_load_ranges(test_file(MiB(5), 0), ranges, 2, bufs, NULL));
	EXPECT_ERROR_SAYS("PINBUF_LIMIT");
	EXPECT_EQ(NULL, bufs[0]);
	EXPECT_EQ(0, live_blocks());
}

TEST(random_reads_into_memory_write_nothing_else)
{
	size_t file_size = MiB(3) + 77, room = MiB(8);
	const char *path = test_file(file_size, 0);
	char *memory = aligned_alloc(PAGE, room), *model = malloc(room);
	int fd = open(path, O_RDONLY);
	uint64_t state = test_seed();

	for (int round = 0; round < (test_is_slow() ? 2 : 24); round++) {
		struct pinbuf_load_opts *opts =
			LOAD(.mode = round % 2 ? PINBUF_FILE_DIRECT : PINBUF_FILE_READ);
		struct pinbuf_file_read reads[40];
		size_t count = 0, at = 0;

		memset(memory, 0x5a, room);
		memset(model, 0x5a, room);
		while (count < ARRAY_SIZE(reads) && at + file_size + PAGE < room) {
			size_t size = test_random_size(&state, 1, file_size);
			uint64_t offset = test_random_below(&state, file_size - size + 1);

			at += test_random_below(&state, 2) ? (offset - at) % PAGE :
							     test_random_below(&state, 3);
			reads[count++] = (struct pinbuf_file_read){ offset, size, memory + at };
			ASSERT_EQ(size, pread(fd, model + at, size, offset));
			at += size;
		}
		ASSERT_EQ(0, round % 3 ? pinbuf_read_into(path, reads, count, opts) :
					 pinbuf_read_into_fd(fd, reads, count, opts));
		ASSERT_EQ(0, memcmp(memory, model, room));
	}
	free(model);
	free(memory);
}

TEST(bad_read_into_memory_writes_nothing)
{
	const char *path = test_file(100, 0);
	char bytes[20] = "untouched";
	struct pinbuf_file_read reads[] = { { 0, 10, bytes }, { 95, 10, bytes + 10 } };

	EXPECT_EQ(-ERANGE, pinbuf_read_into(path, reads, 2, NULL));
	EXPECT_EQ(-EINVAL, pinbuf_read_into(path, reads, 1, LOAD(.mode = PINBUF_FILE_MAP)));
	reads[1].size = PINBUF_TO_END;
	EXPECT_EQ(-EINVAL, pinbuf_read_into(path, reads, 2, NULL));
	reads[1] = (struct pinbuf_file_read){ 0, 1, NULL };
	EXPECT_EQ(-EINVAL, pinbuf_read_into(path, reads, 2, NULL));
	EXPECT_STREQ("untouched", bytes);
}

TEST(progress_rises_to_the_total_on_the_calling_thread)
{
	const char *path = test_file(MiB(13), 0);

	for (int mode = PINBUF_FILE_READ; mode <= PINBUF_FILE_DIRECT; mode++) {
		struct progress_log log = { 0 };
		struct pinbuf_load_opts *opts =
			LOAD(.mode = mode, .progress = record_progress, .context = &log);

		EXPECT_TRUE(consume_pattern(pinbuf_load(path, 9, MiB(12), opts), 9, MiB(12)));
		EXPECT_EQ(0, log.first);
		EXPECT_EQ(MiB(12), log.done);
		EXPECT_EQ(MiB(12), log.total);
		EXPECT_FALSE(log.fell);
		EXPECT_FALSE(log.left_thread);
	}
}

TEST(cancelling_stops_the_load_and_leaves_nothing)
{
	const char *path = test_file(MiB(13), 0);
	size_t descriptors = open_descriptors();

	ASSERT_EQ(0, pinbuf_set_threads(0));
	for (int mode = PINBUF_FILE_READ; mode <= PINBUF_FILE_DIRECT; mode++) {
		struct progress_log log = { .cancel_at = MiB(3) };
		struct pinbuf_load_opts *opts =
			LOAD(.mode = mode, .progress = record_progress, .context = &log);

		EXPECT_NULL_WITH(ECANCELED, pinbuf_load(path, 0, PINBUF_TO_END, opts));
		EXPECT_GT(MiB(6), log.done);
	}
	EXPECT_EQ(0, live_blocks());
	EXPECT_EQ(descriptors, open_descriptors());
}

TEST(options_that_make_no_sense_are_refused)
{
	struct pinbuf_file_report unsized = { .struct_size = 1 };
	const struct pinbuf_load_opts *bad[] = {
		LOAD(.mode = 5),
		LOAD(.depth = PINBUF_MAX_READ_DEPTH + 1),
		LOAD(.read_size = PINBUF_MAX_READ_SIZE + 1),
		LOAD(.mode = PINBUF_FILE_AUTO, .flags = PINBUF_FILE_MUST_BE_DIRECT),
		LOAD(.mode = PINBUF_FILE_LAZY, .lazy_mode = PINBUF_FILE_LAZY),
		LOAD(.lazy_mode = PINBUF_FILE_MAP),
		LOAD(.alignment = 3),
		LOAD(.flags = 1ULL << 40),
		LOAD(.flags = PINBUF_FILE_MAP_SHARED),
		LOAD(.flags = PINBUF_FILE_MUST_BE_DIRECT),
		LOAD(.mode = PINBUF_FILE_MAP,
		     .flags = PINBUF_FILE_MAP_SHARED | PINBUF_FILE_MAP_PRIVATE),
		LOAD(.map_room = 1),
		LOAD(.report = &unsized),
		&(struct pinbuf_load_opts){ .struct_size = 1 },
	};
	const char *path = test_file(100, 0);

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		EXPECT_NULL_WITH(EINVAL, pinbuf_load(path, 0, 1, bad[i]));
}

TEST(too_many_ranges_are_refused_before_any_is_looked_at)
{
	size_t count = PINBUF_MAX_FILE_RANGES + 1;
	void *unreadable = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	const char *path = test_file(100, 0);

	EXPECT_EQ(-E2BIG, pinbuf_load_ranges(path, unreadable, count, unreadable, NULL));
	EXPECT_ERROR_SAYS("PINBUF_MAX_FILE_RANGES");
	EXPECT_EQ(-E2BIG, pinbuf_read_into(path, unreadable, count, NULL));
	EXPECT_NULL_WITH(E2BIG, pinbuf_stream_open(path, unreadable, count, NULL));
	EXPECT_EQ(-EINVAL, pinbuf_load_ranges(path, unreadable, 1, NULL, NULL));
}

static int truncate_at_start(uint64_t done, uint64_t total, void *path)
{
	return done ? 0 : truncate(path, (off_t)(total - 1000));
}

TEST(file_that_shrinks_during_a_read_is_an_error)
{
	static const size_t sizes[] = { 5000, MiB(7) + 5000 };

	for (int mode = PINBUF_FILE_READ; mode <= PINBUF_FILE_DIRECT; mode++) {
		for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
			const char *path = test_file(sizes[i], 0);
			struct pinbuf_load_opts *opts =
				LOAD(.mode = mode, .progress = truncate_at_start,
				     .context = (void *)path);

			EXPECT_NULL_WITH(EIO, pinbuf_load(path, 0, PINBUF_TO_END, opts));
			EXPECT_ERROR_SAYS(path);
		}
	}
	EXPECT_EQ(0, live_blocks());
}

TEST_HARNESS_MAIN
