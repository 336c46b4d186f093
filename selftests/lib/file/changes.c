// SPDX-License-Identifier: GPL-2.0
/* Files that are written, renamed or replaced while they are loaded, and their identity. */
#include <stdatomic.h>
#include <sys/stat.h>

#include "lib/region/system.h"
#include "lib/file/support/files.h"

#define SIZE (MiB(6) + 5)

static const enum pinbuf_file_mode modes[] = { PINBUF_FILE_READ, PINBUF_FILE_DIRECT,
					       PINBUF_FILE_AUTO };
static const char *path;
static void (*change)(void);

static const char *backdate(const char *file)
{
	CHECK(!utimensat(AT_FDCWD, file, (struct timespec[]){ { 1, 0 }, { 1, 0 } }, 0));
	return file;
}

static const char *old_file(size_t size)
{
	return backdate(test_file(size, 0));
}

static void rewrite(void)
{
	CHECK(write_pattern(path, 0, SIZE));
}

static void all_but_write(void)
{
	CHECK(!chmod(path, 0400) && !link(path, test_path("link")) && !unlink(test_path("link")));
	CHECK(!rename(path, test_path("moved")) && !rename(test_path("moved"), path));
	CHECK(!rename(test_file(SIZE, 9), path));
}

static int change_halfway(uint64_t done, uint64_t total, void *context)
{
	if (change && done && done < total) {
		change();
		change = NULL;
	}
	return 0;
}

static struct pinbuf_load_opts *prepare(struct pinbuf_load_opts *opts, void (*how)(void))
{
	CHECK(!pinbuf_set_threads(0));
	path = old_file(SIZE);
	change = how;
	opts->progress = change_halfway;
	return opts;
}

TEST(rewrite_during_a_load_is_an_error_unless_it_is_allowed)
{
	for (size_t i = 0; i < ARRAY_SIZE(modes); i++) {
		struct pinbuf_load_opts *opts = prepare(LOAD(.mode = modes[i]), rewrite);
		struct pinbuf_file_read read = { 0, SIZE, malloc(SIZE) };

		EXPECT_NULL_WITH(EIO, pinbuf_load(path, 0, SIZE, opts));
		EXPECT_ERROR_SAYS("PINBUF_FILE_MAY_CHANGE");
		prepare(opts, rewrite);
		EXPECT_EQ(-EIO, pinbuf_read_into(path, &read, 1, opts));
		prepare(opts, rewrite);
		EXPECT_EQ(0, pinbuf_read_into_fd(open(path, O_RDONLY), &read, 1, opts));
		prepare(opts, rewrite)->flags = PINBUF_FILE_MAY_CHANGE;
		EXPECT_TRUE(consume_pattern(pinbuf_load(path, 0, SIZE, opts), 0, SIZE));
		EXPECT_EQ(NULL, change);
		free(read.data);
	}
	EXPECT_EQ(0, live_blocks());
}

TEST(write_right_after_another_is_a_new_version)
{
	struct pinbuf_file_id id = { .struct_size = sizeof(id) };
	int fd = open(test_file(1, 0), O_WRONLY);

	for (int i = 0; i < 100; i++) {
		uint64_t earlier = id.version;

		ASSERT_EQ(1, pwrite(fd, &i, 1, 0));
		ASSERT_EQ(0, pinbuf_identify(fd, &id));
		ASSERT_NE(earlier, id.version);
	}
}

TEST(file_loads_where_statx_is_forbidden)
{
	struct pinbuf_load_opts *opts = prepare(LOAD(), rewrite);

	refuse_call(SYS_statx, ANY_ARGUMENT, EPERM);
	EXPECT_NULL_WITH(EIO, pinbuf_load(path, 0, SIZE, opts));
	EXPECT_TRUE(consume_pattern(pinbuf_load(path, 0, SIZE, opts), 0, SIZE));
}

TEST(new_name_mode_or_successor_fails_no_load)
{
	struct pinbuf_load_opts *opts = prepare(LOAD(), all_but_write);

	EXPECT_TRUE(consume_pattern(pinbuf_load(path, 0, SIZE, opts), 0, SIZE));
	EXPECT_EQ(NULL, change);
}

TEST(lazy_buffer_and_stream_give_nothing_of_a_later_version)
{
	struct pinbuf_chunk chunk = { .struct_size = sizeof(chunk) };
	struct pinbuf_stream *stream;
	struct pinbuf *lazy;
	char byte;

	prepare(LOAD(), NULL);
	lazy = pinbuf_load(path, 0, 1, LOAD(.mode = PINBUF_FILE_LAZY));
	stream = pinbuf_stream_open(path, &(struct pinbuf_file_range){ 0, SIZE }, 1,
				    STREAM(.buffers = 1, .buffer_size = PAGE));
	ASSERT_EQ(0, pinbuf_stream_next(stream, &chunk, PINBUF_FOREVER));
	rewrite();
	EXPECT_TRUE(consume_pattern(chunk.buf, 0, PAGE));
	EXPECT_EQ(-EIO, pinbuf_stream_next(stream, &chunk, PINBUF_FOREVER));
	EXPECT_EQ(-EIO, pinbuf_fetch(lazy));
	EXPECT_EQ(-EIO, pinbuf_place(lazy, &byte, 1, 0, PINBUF_PLACE_COPY));
	pinbuf_stream_close(stream);
	pinbuf_unref(lazy);
}

static int replace_by_its_like(uint64_t done, uint64_t total, void *last)
{
	return done ? 0 : rename(old_file(10), last);
}

/* Only the first few files of a list stay open. */
TEST(successor_with_the_same_size_and_time_is_another_file)
{
	struct pinbuf_piece pieces[20];
	struct pinbuf *bufs[20];

	for (size_t i = 0; i < 20; i++)
		pieces[i] = (struct pinbuf_piece){ .path = path = old_file(10), .size = 10 };
	EXPECT_EQ(-EIO, pinbuf_load_pieces(pieces, 20, bufs,
					   LOAD(.progress = replace_by_its_like,
						.context = (void *)path)));
	EXPECT_ERROR_SAYS(path);
}

static atomic_bool writing;

static void *write_once(void *data)
{
	int fd = open(path, O_WRONLY);

	CHECK(write(fd, data, SIZE) == SIZE && !close(fd));
	writing = false;
	return NULL;
}

/* A write sets the times first, so two looks at them can both fall within it. */
TEST(load_that_begins_during_a_write_gives_no_mixture)
{
	char *data = malloc(SIZE), first, last;
	struct pinbuf_file_read ends[] = { { 0, 1, &first }, { SIZE - 1, 1, &last } };

	path = test_file(0, 0);
	for (int round = 0; round < 10; round++) {
		pthread_t writer;

		write_once(memset(data, 'a', SIZE));
		backdate(path);
		writing = true;
		writer = start_thread(write_once, memset(data, 'b', SIZE));
		while (writing) {
			int err = pinbuf_read_into(path, ends, 2, NULL);

			ASSERT_TRUE(err ? err == -EIO : first == last);
		}
		join_thread(writer);
	}
	free(data);
}

static struct pinbuf_file_id id_of(int fd)
{
	struct pinbuf_file_id id = { .struct_size = sizeof(id) };

	CHECK(!pinbuf_identify(fd, &id));
	return id;
}

TEST(identity_tells_files_and_versions_apart)
{
	int fd = open(path = old_file(SIZE), O_RDWR);
	struct pinbuf_file_id first = id_of(fd), again = id_of(open(path, O_RDONLY));
	struct pinbuf_file_id twin = id_of(open(old_file(SIZE), O_RDONLY));

	EXPECT_EQ(0, memcmp(&first, &again, sizeof(first)));
	EXPECT_EQ(0, lseek(fd, 0, SEEK_CUR));
	EXPECT_TRUE(twin.file != first.file && twin.key != first.key);
	all_but_write();
	EXPECT_TRUE(id_of(fd).file == first.file && id_of(fd).version == first.version);
	ASSERT_EQ(1, write(fd, "x", 1));
	again = id_of(fd);
	EXPECT_TRUE(again.file == first.file && again.version != first.version);
	EXPECT_NE(first.key, again.key);
	EXPECT_EQ(-EBADF, pinbuf_identify(-1, &again));
	EXPECT_EQ(-EINVAL, pinbuf_identify(fd, NULL));
}

TEST_HARNESS_MAIN
