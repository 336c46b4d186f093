// SPDX-License-Identifier: GPL-2.0
/* Streams: the order of chunks, reading ahead, and when a buffer is used again. */
#include <pthread.h>

#include "common/library.h"
#include "lib/file/support/files.h"

static const struct pinbuf_file_range whole = { 0, PINBUF_TO_END };

/* The next chunk's buffer; NULL at the end and on any error. */
static struct pinbuf *next(struct pinbuf_stream *stream, int64_t timeout_ns)
{
	struct pinbuf_chunk chunk = { .struct_size = sizeof(chunk) };

	pinbuf_stream_next(stream, &chunk, timeout_ns);
	return chunk.buf;
}

static struct pinbuf_stream *open_pages(const char *path, unsigned int buffers)
{
	return pinbuf_stream_open(path, &whole, 1, STREAM(.buffers = buffers, .buffer_size = PAGE));
}

static uint64_t bytes_read(struct pinbuf_stream *stream)
{
	struct pinbuf_file_report report = { .struct_size = sizeof(report) };

	pinbuf_stream_report(stream, &report);
	return report.buffered_bytes + report.direct_bytes;
}

TEST(random_ranges_arrive_in_order_and_whole_if_they_fit)
{
	size_t file_size = MiB(1) + 5, descriptors = open_descriptors();
	const char *path = test_file(file_size, 0);
	uint64_t state = test_seed();

	for (int round = 0; round < (test_is_slow() ? 8 : 40); round++) {
		struct pinbuf_stream_opts *opts =
			STREAM(.mode = round % 2 ? PINBUF_FILE_DIRECT : PINBUF_FILE_READ,
			       .buffers = 1 + test_random_below(&state, 4),
			       .buffer_size = test_random_size(&state, KiB(32), KiB(512)),
			       .alignment = round % 3 ? 0 : 1 << test_random_below(&state, 15));
		struct pinbuf_chunk chunk = { .struct_size = sizeof(chunk) };
		size_t count = test_random_below(&state, 30);
		struct pinbuf_file_range ranges[30];
		struct pinbuf_stream *stream;

		for (size_t i = 0; i < count; i++) {
			ranges[i].size = i % 7 ? test_random_size(&state, 1, file_size) - 1 :
						 opts->buffer_size;
			ranges[i].offset =
				test_random_below(&state, file_size - ranges[i].size + 1);
		}
		ASSERT_EQ(0, pinbuf_set_threads(round % 4 < 2 ? 2 : 0));
		stream = pinbuf_stream_open(path, ranges, count, opts);
		for (size_t i = 0, done = 0; i < count;) {
			size_t size;

			ASSERT_EQ(0, pinbuf_stream_next(stream, &chunk, 0));
			size = pinbuf_size(chunk.buf);
			ASSERT_EQ(i, chunk.range);
			ASSERT_EQ(done, chunk.range_offset);
			ASSERT_EQ(ranges[i].size, chunk.range_size);
			ASSERT_EQ(ranges[i].offset + done, chunk.file_offset);
			ASSERT_TRUE(size == ranges[i].size || ranges[i].size > opts->buffer_size);
			if (opts->alignment && size)
				ASSERT_EQ(0, (uintptr_t)pinbuf_data(chunk.buf) % opts->alignment);
			ASSERT_TRUE(consume_pattern(chunk.buf, chunk.file_offset, size));
			done += size;
			if (done == ranges[i].size) {
				done = 0;
				i++;
			}
		}
		ASSERT_EQ(0, pinbuf_stream_next(stream, &chunk, 0));
		ASSERT_EQ(NULL, chunk.buf);
		pinbuf_stream_close(stream);
	}
	EXPECT_EQ(0, live_blocks());
	EXPECT_EQ(descriptors, open_descriptors());
}

TEST(many_small_ranges_share_buffers_and_reads)
{
	struct pinbuf_file_report report = { .struct_size = sizeof(report) };
	size_t count = test_is_slow() ? 10000 : 100000;
	struct pinbuf_file_range *ranges = calloc(count, sizeof(*ranges));
	int fd = open(test_file(count * 10, 0), O_RDONLY);
	struct pinbuf_stream *stream;

	for (size_t i = 0; i < count; i++)
		ranges[i] = (struct pinbuf_file_range){ i * 10, 9 };
	stream = pinbuf_stream_open_fd(fd, ranges, count, STREAM(.buffer_size = KiB(64)));
	close(fd);
	free(ranges);
	for (size_t i = 0; i < count; i++)
		ASSERT_TRUE(consume_pattern(next(stream, 0), i * 10, 9));
	ASSERT_EQ(0, pinbuf_stream_report(stream, &report));
	EXPECT_GT(count / 100, report.transfers);
	pinbuf_stream_close(stream);
}

TEST(stream_reads_ahead_as_far_as_its_buffers_go)
{
	struct pinbuf_stream *stream = open_pages(test_file(10 * PAGE, 0), 3);

	for (size_t page = 0; page < 2; page++) {
		for (int waits = 0; waits < 60000 && bytes_read(stream) < (3 + page) * PAGE;
		     waits++)
			usleep(1000);
		EXPECT_EQ((3 + page) * PAGE, bytes_read(stream));
		EXPECT_TRUE(consume_pattern(next(stream, 0), page * PAGE, PAGE));
	}
	pinbuf_stream_close(stream);
}

TEST(buffer_is_not_reused_while_a_slice_or_a_fence_holds_it)
{
	struct pinbuf_stream *stream = open_pages(test_file(10 * PAGE, 0), 2);
	struct pinbuf *first = next(stream, 0), *second = next(stream, 0), *third;
	struct pinbuf *slice = pinbuf_slice(first, 1, 10);
	struct pinbuf_fence *fence = pinbuf_fence_new();
	void *data = pinbuf_data(second);

	EXPECT_EQ(0, pinbuf_stream_release(first, NULL));
	EXPECT_EQ(0, pinbuf_stream_release(second, fence));
	EXPECT_NULL_WITH(ETIMEDOUT, next(stream, 1000000));
	EXPECT_ERROR_SAYS("release a chunk");
	EXPECT_EQ(PAGE, test_matching(data, PAGE, PAGE));

	ASSERT_EQ(0, pinbuf_fence_signal(fence, 0));
	third = next(stream, 0);
	EXPECT_EQ(data, pinbuf_data(third));
	EXPECT_TRUE(consume_pattern(third, 2 * PAGE, PAGE));
	EXPECT_TRUE(consume_pattern(next(stream, 0), 3 * PAGE, PAGE));
	pinbuf_stream_close(stream);
	EXPECT_TRUE(consume_pattern(slice, 1, 10));
	EXPECT_EQ(0, live_blocks());
	pinbuf_fence_unref(fence);
}

TEST(address_of_a_chunk_leads_to_the_chunk)
{
	struct pinbuf_stream *stream = open_pages(test_file(PAGE, 0), 1);
	struct pinbuf *chunk = next(stream, 0);

	EXPECT_EQ(chunk, pinbuf_owner((char *)pinbuf_data(chunk) + 5));
	pinbuf_unref(chunk);
	pinbuf_unref(chunk);
	pinbuf_stream_close(stream);
}

static void *release_later(void *buf)
{
	usleep(1000);
	pinbuf_unref(buf);
	return NULL;
}

TEST(release_on_another_thread_ends_the_wait)
{
	struct pinbuf_stream *stream = open_pages(test_file(20 * PAGE, 0), 1);
	pthread_t threads[20];

	for (size_t i = 0; i < 20; i++) {
		struct pinbuf *buf = next(stream, PINBUF_FOREVER);

		ASSERT_TRUE(holds_pattern(buf, i * PAGE, PAGE));
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, release_later, buf));
	}
	pinbuf_stream_close(stream);
	for (size_t i = 0; i < 20; i++)
		pthread_join(threads[i], NULL);
	EXPECT_EQ(0, live_blocks());
}

TEST(file_that_shrinks_fails_in_its_turn_and_loses_nothing)
{
	const char *path = test_file(3 * PAGE, 0);
	struct pinbuf_stream *stream = pinbuf_stream_open(path, &whole, 1,
							  STREAM(.buffers = 1, .buffer_size = PAGE,
								 .flags = PINBUF_FILE_MAY_CHANGE));

	ASSERT_EQ(0, truncate(path, 2 * PAGE + 1));
	EXPECT_TRUE(consume_pattern(next(stream, 0), 0, PAGE));
	EXPECT_TRUE(consume_pattern(next(stream, 0), PAGE, PAGE));
	EXPECT_NULL_WITH(EIO, next(stream, 0));
	EXPECT_ERROR_SAYS(path);
	/* Time for a worker to read ahead again, which it must not. */
	usleep(20000);
	ASSERT_TRUE(write_pattern(path, 0, 3 * PAGE));
	EXPECT_TRUE(consume_pattern(next(stream, 0), 2 * PAGE, PAGE));
	pinbuf_stream_close(stream);
}

TEST(default_buffers_take_32_mib_or_what_a_limit_allows)
{
	static const uint64_t limits[] = { MiB(6), PINBUF_UNLIMITED };
	const char *path = test_path("large");

	ASSERT_TRUE(write_pattern(path, GiB(14), 1));
	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		struct pinbuf_stats stats = { .struct_size = sizeof(stats) };
		struct pinbuf_stream *stream;

		pinbuf_set_limit(limits[i]);
		stream = pinbuf_stream_open(path, &whole, 1, NULL);
		ASSERT_NE(NULL, stream);
		ASSERT_EQ(0, pinbuf_get_stats(NULL, &stats));
		EXPECT_EQ(i ? MiB(32) : MiB(4), stats.live_bytes);
		pinbuf_stream_close(stream);
	}
}

TEST(forked_child_is_refused_and_disturbs_nothing)
{
	struct pinbuf_stream *stream = open_pages(test_file(4 * PAGE, 0), 1);
	struct pinbuf *held = next(stream, 0);
	pid_t child = fork();

	if (!child) {
		bool refused = !next(stream, PINBUF_FOREVER) && errno == EINVAL;

		pinbuf_unref(held);
		pinbuf_stream_close(stream);
		_exit(!refused);
	}
	EXPECT_EQ(0, test_wait(child));
	EXPECT_TRUE(consume_pattern(held, 0, PAGE));
	EXPECT_TRUE(consume_pattern(next(stream, 0), PAGE, PAGE));
	pinbuf_stream_close(stream);
}

TEST(a_chunk_that_is_held_at_a_fork_keeps_its_bytes_in_the_child)
{
	struct pinbuf_stream *stream = open_pages(test_file(4 * PAGE, 0), 1);
	pid_t children[2];

	/* The first buffer is replaced. For a third, there is no room. */
	for (size_t i = 0; i < ARRAY_SIZE(children); i++) {
		struct pinbuf *held = next(stream, 0);

		children[i] = fork();
		if (!children[i])
			_exit(raise(SIGSTOP) || !consume_pattern(held, i * PAGE, PAGE));
		waitpid(children[i], NULL, WUNTRACED);
		EXPECT_TRUE(consume_pattern(held, i * PAGE, PAGE));
	}
	pinbuf_set_limit(0);
	EXPECT_TRUE(!next(stream, 0) && errno == ETIMEDOUT && error_says("forked child"));
	kill(children[1], SIGCONT);
	EXPECT_TRUE(consume_pattern(next(stream, 20000000000), 2 * PAGE, PAGE));
	kill(children[0], SIGCONT);
	EXPECT_EQ(0, test_wait(children[0]) || test_wait(children[1]));
	pinbuf_stream_close(stream);
}

TEST(bad_streams_are_refused)
{
	const char *path = test_file(100, 0);

	EXPECT_NULL_WITH(ERANGE,
			 pinbuf_stream_open(path, &(struct pinbuf_file_range){ 1, 100 }, 1, NULL));
	EXPECT_NULL_WITH(ENOENT, pinbuf_stream_open(test_path("none"), &whole, 1, NULL));
	EXPECT_NULL_WITH(EINVAL,
			 pinbuf_stream_open(path, &whole, 1, STREAM(.mode = PINBUF_FILE_MAP)));
	EXPECT_NULL_WITH(ENOMEM,
			 pinbuf_stream_open(path, &whole, 1, STREAM(.buffer_size = SIZE_MAX)));
	EXPECT_NULL_WITH(EINVAL, open_pages(path, PINBUF_MAX_STREAM_BUFFERS + 1));
	EXPECT_ERROR_SAYS("PINBUF_MAX_STREAM_BUFFERS");
	EXPECT_NULL_WITH(EINVAL, next(NULL, 0));
	pinbuf_stream_close(NULL);
}

static void *wait_while_cancelled(void *stream)
{
	pthread_cancel(pthread_self());
	return next(stream, 1000000);
}

TEST(cancelling_a_thread_that_waits_leaves_the_stream_usable)
{
	struct pinbuf_stream *stream = open_pages(test_file(2 * PAGE, 0), 1);
	struct pinbuf *held = next(stream, PINBUF_FOREVER);

	ASSERT_EQ(NULL, join_thread(start_thread(wait_while_cancelled, stream)));
	EXPECT_TRUE(consume_pattern(held, 0, PAGE));
	EXPECT_TRUE(consume_pattern(next(stream, PINBUF_FOREVER), PAGE, PAGE));
	pinbuf_stream_close(stream);
}

TEST_HARNESS_MAIN
