// SPDX-License-Identifier: GPL-2.0
/* Fault sweeps of loading, mapping, streaming and saving. */
/* selftest: where=host,asan,debug timeout=1500 */
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "support/sweep.h"

#define LOAD(...) OPTS(pinbuf_load_opts, __VA_ARGS__)

/* Here the files are made once, and not for each attempt. */
#define SWEEP_FILES(job)                            \
	TEST(job##_survives_every_failure)          \
	{                                           \
		input = test_file(SIZE, 0);         \
		output = test_path("saved");        \
		drafts = test_path(".pinbuf*");     \
		input_fd = open(input, O_RDWR);     \
		ASSERT_EQ(0, chdir(test_path(""))); \
		sweep(_metadata, job);              \
	}

static const char *input, *output, *drafts;
static int input_fd;

/* Enough of them for direct reads to be asynchronous. */
static const struct pinbuf_file_range ranges[] = {
	{ 0, 6000 }, { 7001, 9000 }, { 5, 5 }, { 9, 1 }
};

static void load_ranges_in(enum pinbuf_file_mode mode)
{
	struct pinbuf *bufs[ARRAY_SIZE(ranges)];

	TRY(pinbuf_load_ranges(input, ranges, ARRAY_SIZE(ranges), bufs, LOAD(.mode = mode)));
	consume(GET(pinbuf_slice(bufs[0], 10, 5000)), 10, 5000);
	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++)
		consume(bufs[i], ranges[i].offset, ranges[i].size);
}

static void load_read(void)
{
	load_ranges_in(PINBUF_FILE_READ);
	consume(GET(pinbuf_load(input, 1, PINBUF_TO_END, NULL)), 1, SIZE - 1);
}
SWEEP_FILES(load_read)

static void load_direct(void)
{
	load_ranges_in(PINBUF_FILE_DIRECT);
}
SWEEP_FILES(load_direct)

static void load_pieces(void)
{
	struct pinbuf_load_opts *opts = LOAD(.mode = PINBUF_FILE_AUTO);
	struct pinbuf_piece pieces[] = { { .path = input, .offset = 3, .size = 100 },
					 { .fd = input_fd, .size = 2, .rows = 9, .pitch = 50 } };
	struct pinbuf *bufs[2];

	TRY(pinbuf_load_pieces(pieces, 2, bufs, opts));
	consume(bufs[0], 3, 100);
	CHECK(is_intact((char *)pinbuf_data(bufs[1]) + 16, 2, 400));
	pinbuf_unref(bufs[1]);
	pinbuf_stream_close(GET(pinbuf_stream_open_pieces(pieces, 2, NULL)));
}
SWEEP_FILES(load_pieces)

static int load_and_wait(struct pinbuf *bufs[2])
{
	struct pinbuf_piece pieces[] = { { .path = input, .size = 10 },
					 { .fd = input_fd, .size = 20 } };
	struct pinbuf_fence *fences[2];
	int err = pinbuf_load_pieces_async(pieces, 2, bufs, fences, NULL);

	if (!err)
		err = pinbuf_fence_wait(fences[1], PINBUF_FOREVER);
	if (err)
		pinbuf_unref(bufs[0]);
	pinbuf_fence_unref(fences[0]);
	pinbuf_fence_unref(fences[1]);
	return err;
}

static void load_in_background(void)
{
	struct pinbuf *bufs[2];

	TRY(load_and_wait(bufs));
	consume(bufs[0], 0, 10);
	consume(bufs[1], 0, 20);
}
SWEEP_FILES(load_in_background)

static void load_map(void)
{
	load_ranges_in(PINBUF_FILE_MAP);
}
SWEEP_FILES(load_map)

static void load_lazy(void)
{
	load_ranges_in(PINBUF_FILE_LAZY);
}
SWEEP_FILES(load_lazy)

/* The second finds the descriptor that the first has opened. */
static void load_from_descriptor(void)
{
	struct pinbuf_load_opts *opts =
		LOAD(.mode = PINBUF_FILE_LAZY, .lazy_mode = PINBUF_FILE_MAP);
	struct pinbuf *first = GET(pinbuf_load_fd(input_fd, 3, 100, opts)), *second;

	TRY(pinbuf_load_ranges_fd(input_fd, ranges, 1, &second, opts));
	TRY(pinbuf_prefetch(first, 0, PINBUF_TO_END));
	TRY(pinbuf_fetch(first));
	CHECK(pinbuf_is_loaded(first) && !pinbuf_is_loaded(second));
	consume(first, 3, 100);
	consume(second, ranges[0].offset, ranges[0].size);
}
SWEEP_FILES(load_from_descriptor)

static void read_into(void)
{
	char data[2][100];

	TRY(pinbuf_read_into(input, &(struct pinbuf_file_read){ 7, 100, data[0] }, 1, NULL));
	TRY(pinbuf_read_into_fd(input_fd, &(struct pinbuf_file_read){ 9, 100, data[1] }, 1,
				LOAD(.mode = PINBUF_FILE_DIRECT)));
	CHECK(is_intact(data[0], 100, 7) && is_intact(data[1], 100, 9));
}
SWEEP_FILES(read_into)

/* A failure may leave the pipe half written or half read, so each try has its own. */
static struct pinbuf *through_pipe(struct pinbuf *buf)
{
	struct pinbuf *copy = NULL;
	int ends[2], err;

	CHECK(!pipe(ends));
	err = pinbuf_save_fd(ends[1], PINBUF_AT_POSITION, &buf, 1, NULL);
	close(ends[1]);
	if (!err)
		copy = pinbuf_load_fd(ends[0], 0, PINBUF_TO_END,
				      LOAD(.flags = PINBUF_FILE_PAGEABLE));
	close(ends[0]);
	return copy;
}

static void pipes(void)
{
	struct pinbuf *buf = GET(pinbuf_wrap(pattern, 1000, NULL, NULL));

	consume(GET(through_pipe(buf)), 0, 1000);
	pinbuf_unref(buf);
}
SWEEP_FILES(pipes)

static void map_calls(void)
{
	struct pinbuf *map = GET(pinbuf_load(input, 0, 100,
					     LOAD(.mode = PINBUF_FILE_MAP, .map_room = SIZE,
						  .flags = PINBUF_FILE_MAP_SHARED)));

	TRY(pinbuf_map_lock(map));
	TRY(pinbuf_map_resize(map, PINBUF_TO_END));
	CHECK(pinbuf_guarantee_of(map) == PINBUF_LOCKED && is_intact(pinbuf_data(map), SIZE, 0));
	TRY(pinbuf_map_resize(map, 5000));
	TRY(pinbuf_map_sync(map));
	TRY(pinbuf_map_unlock(map));
	TRY(pinbuf_evict(map, 0, PINBUF_TO_END));
	consume(map, 0, 5000);
}
SWEEP_FILES(map_calls)

static void pin_in_place(void)
{
	struct pinbuf_piece pieces[] = { { .path = input, .offset = 3, .size = 100 },
					 { .path = input, .offset = 1, .size = 9, .alignment = 2 },
					 { .path = input, .offset = 7001, .size = 100 } };
	struct pinbuf *bufs[3];

	for (uint64_t flags = 0; flags <= PINBUF_FILE_MAP_PRIVATE;
	     flags += PINBUF_FILE_MAP_PRIVATE) {
		TRY(pinbuf_load_pieces(pieces, 3, bufs,
				       LOAD(.mode = PINBUF_FILE_MAP,
					    .flags = PINBUF_FILE_PIN | flags)));
		for (size_t i = 0; i < 3; i++)
			consume(bufs[i], pieces[i].offset, pieces[i].size);
	}
	TRY(pinbuf_identify(input_fd, OPTS(pinbuf_file_id)));
}
SWEEP_FILES(pin_in_place)

static void place(void)
{
	struct pinbuf *lazy = GET(pinbuf_load(input, 1, SIZE - 2, LOAD(.mode = PINBUF_FILE_LAZY)));
	size_t pages = SIZE / PAGE + 1;
	char *target;

	SPARE((target = map_pages(pages)));
	TRY(pinbuf_place(lazy, target, SIZE, 0, PINBUF_PLACE_COPY));
	CHECK(is_intact(target, SIZE - 2, 1));
	TRY(pinbuf_place(lazy, target, SIZE, 1, PINBUF_PLACE_MAP));
	CHECK(is_intact(target + 1, SIZE - 2, 1));
	pinbuf_unref(lazy);
	munmap(target, pages * PAGE);
}
SWEEP_FILES(place)

static void stream(void)
{
	struct pinbuf_stream_opts *opts =
		OPTS(pinbuf_stream_opts, .buffers = 2, .buffer_size = KiB(12));
	struct pinbuf_stream *reader = GET(pinbuf_stream_open(input, ranges, 3, opts));
	struct pinbuf_fence *fence = GET(pinbuf_fence_new());
	struct pinbuf_chunk chunk = { .struct_size = sizeof(chunk) };

	for (size_t i = 0; i < 3; i++) {
		TRY(pinbuf_stream_next(reader, &chunk, PINBUF_FOREVER));
		CHECK(chunk.range == i);
		consume(pinbuf_ref(chunk.buf), ranges[i].offset, ranges[i].size);
		TRY(pinbuf_stream_release(chunk.buf, fence));
	}
	pinbuf_stream_close(reader);
	CHECK(!pinbuf_fence_signal(fence, 0));
	pinbuf_fence_unref(fence);
	pinbuf_stream_close(GET(pinbuf_stream_open_fd(input_fd, ranges, 3, NULL)));
}
SWEEP_FILES(stream)

/* Whether the output is @size bytes of the pattern from @start on, with no draft beside it. */
static bool is_saved(uint64_t start, size_t size)
{
	static char data[SIZE + 1];
	int fd = open(output, O_RDONLY);
	bool whole = read(fd, data, sizeof(data)) == size && is_intact(data, size, start);

	close(fd);
	return whole && glob(drafts, 0, NULL, &(glob_t){ 0 }) == GLOB_NOMATCH;
}

/* After a refusal the file is the old one, or the new one whose directory was not synced. */
static int replace_with(struct pinbuf *buf)
{
	int err = pinbuf_save(output, &buf, 1, NULL);

	SPARE(is_saved(0, SIZE) || (err && is_saved(1, 10)));
	return err;
}

static void save(void)
{
	struct pinbuf *lazy = GET(pinbuf_load(input, 1, 10, LOAD(.mode = PINBUF_FILE_LAZY)));
	struct pinbuf *buf = GET(pinbuf_wrap(pattern, SIZE, NULL, NULL));
	bool has_attributes;
	struct stat status;

	unlink(output);
	TRY(pinbuf_save(output, &lazy, 1, OPTS(pinbuf_save_opts, .permissions = 0700)));
	has_attributes = !setxattr(output, "user.origin", "lab", 3, 0);
	TRY(replace_with(buf));
	SPARE(!stat(output, &status) && status.st_mode == (S_IFREG | 0700));
	SPARE(!has_attributes || getxattr(output, "user.origin", NULL, 0) == 3);
	pinbuf_unref(buf);
	pinbuf_unref(lazy);
}
SWEEP_FILES(save)

static int fill_last(size_t index, struct pinbuf *buf, void *context)
{
	test_fill(pinbuf_data(buf), pinbuf_size(buf), 30);
	return 0;
}

#define WITH_FILL OPTS(pinbuf_save_opts, .fill = fill_last, .sizes = (size_t[]){ 0, 0, 5 })

static int save_and_wait(struct pinbuf *const bufs[3])
{
	struct pinbuf_fence *fence = pinbuf_save_async("saved", bufs, 3, WITH_FILL);
	int err;

	if (!fence)
		return -errno;
	pinbuf_wait_for_saves("saved");
	err = pinbuf_fence_wait(fence, PINBUF_FOREVER);
	pinbuf_fence_unref(fence);
	return err;
}

static void save_in_background(void)
{
	struct pinbuf *bufs[3] = { GET(pinbuf_wrap(pattern, 10, NULL, NULL)),
				   GET(pinbuf_load(input, 10, 20,
						   LOAD(.mode = PINBUF_FILE_LAZY))) };

	unlink(output);
	TRY(save_and_wait(bufs));
	SPARE(is_saved(0, 35) && !unlink(output));
	TRY(pinbuf_save(output, bufs, 3, WITH_FILL));
	SPARE(is_saved(0, 35));
	pinbuf_unref(bufs[0]);
	pinbuf_unref(bufs[1]);
}
SWEEP_FILES(save_in_background)

static void save_direct(void)
{
	struct pinbuf *buf = GET(pinbuf_wrap(pattern, SIZE - 1, NULL, NULL));
	int fd;

	SPARE((fd = open(output, O_WRONLY | O_CREAT | O_TRUNC, 0600)) >= 0);
	TRY(pinbuf_save_fd(fd, 0, &buf, 1, OPTS(pinbuf_save_opts, .mode = PINBUF_FILE_DIRECT)));
	SPARE(is_saved(0, SIZE - 1));
	close(fd);
	pinbuf_unref(buf);
}
SWEEP_FILES(save_direct)

static void load_disk(void)
{
	pinbuf_unref(GET(pinbuf_load(getenv("PINBUF_TEST_DISK"), 0, 100,
				     LOAD(.flags = PINBUF_FILE_PAGEABLE))));
}

TEST(load_disk_survives_every_failure)
{
	NEED_DISK();
	sweep(_metadata, load_disk);
}

TEST_HARNESS_MAIN
