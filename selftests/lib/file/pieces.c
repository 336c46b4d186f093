// SPDX-License-Identifier: GPL-2.0
/* Lists of pieces over many files: loaded at once, in the background, and streamed. */
#include <semaphore.h>
#include <sys/resource.h>

#include "common/library.h"
#include "lib/file/support/files.h"

#define FILES 20
#define MOST_PIECES 40
#define GUARD 0x5a

static const enum pinbuf_file_mode modes[] = { PINBUF_FILE_READ, PINBUF_FILE_DIRECT,
					       PINBUF_FILE_AUTO };

/* The pattern of file i starts at i, and its descriptor is fds[i]. */
static const char *paths[FILES];
static int fds[FILES];

struct list {
	struct pinbuf_piece pieces[MOST_PIECES];
	size_t files[MOST_PIECES], count;
};

static size_t size_of_file(size_t file)
{
	return file < 2 ? MiB(3) + 77 : 5000 * file;
}

static void make_files(void)
{
	for (size_t i = 0; i < FILES; i++) {
		/* Auto mode reads the first directly. */
		paths[i] = i ? test_file(size_of_file(i), i) :
			       file_too_large_to_cache(size_of_file(0));
		fds[i] = open(paths[i], O_RDONLY);
	}
}

static size_t rows_of(const struct pinbuf_piece *piece)
{
	return piece->rows ? piece->rows : 1;
}

static size_t bytes_of(const struct pinbuf_piece *piece)
{
	return rows_of(piece) * piece->size;
}

static void make_list(struct list *list, uint64_t *state)
{
	list->count = 1 + test_random_below(state, MOST_PIECES);
	for (size_t i = 0; i < list->count; i++) {
		size_t file = test_random_below(state, test_random_below(state, 2) ? 2 : FILES);
		size_t room = size_of_file(file), reach = test_random_size(state, 1, room);
		struct pinbuf_piece piece = {
			.path = test_random_below(state, 4) ? paths[file] : NULL,
			.fd = fds[file],
			.offset = test_random_below(state, room - reach + 1),
			.size = reach - 1,
			.alignment = i % 3 ? 0 : 1 << test_random_below(state, 15),
		};

		if (test_random_below(state, 2))
			piece.offset -= piece.offset % (i % 2 ? 64 : PAGE);
		if (test_random_below(state, 2)) {
			piece.pitch = test_random_size(state, 1 + reach / 2000, reach);
			piece.rows = reach / piece.pitch;
			piece.size = test_random_below(state, piece.pitch + 1);
		}
		list->pieces[i] = piece;
		list->files[i] = file;
	}
	/* So that auto mode meets both kinds of pages, in one file too. */
	drop_from_cache(paths[0], 0);
	pread(fds[0], &(char){ 0 }, 1, (off_t)test_random_below(state, MiB(3)));
}

/* The model: whether @data holds @size of the packed bytes of piece @i, from @from on. */
static bool holds_part(const struct list *list, size_t i, const char *data, size_t from,
		       size_t size)
{
	const struct pinbuf_piece *piece = &list->pieces[i];

	for (size_t at = from, run; at < from + size; at += run) {
		size_t row = at / piece->size, column = at % piece->size;
		uint64_t start = list->files[i] + piece->offset + row * piece->pitch + column;

		run = piece->size - column < from + size - at ? piece->size - column :
								from + size - at;
		if (test_matching(data + (at - from), run, start) != run)
			return false;
	}
	return true;
}

static bool has_alignment(const struct pinbuf_piece *piece, const void *data, int mode)
{
	size_t usual = mode == PINBUF_FILE_DIRECT || mode == PINBUF_FILE_MAP ? 1 : 64;

	return (uintptr_t)data % (piece->alignment ? piece->alignment : usual) == 0;
}

/* Checks piece @i wherever it went, and frees it. */
static bool consume_piece(const struct list *list, size_t i, struct pinbuf *buf, int mode)
{
	const struct pinbuf_piece *piece = &list->pieces[i];
	size_t size = bytes_of(piece);
	char *data = piece->data ? piece->data : pinbuf_data(buf);
	bool right = holds_part(list, i, data, 0, size);

	if (piece->data) {
		right = right && !buf && data[-1] == GUARD && data[size] == GUARD;
		free(data - 1);
		return right;
	}
	right = right && pinbuf_size(buf) == size && has_alignment(piece, data, mode);
	pinbuf_unref(buf);
	return right;
}

TEST(random_pieces_agree_with_the_model)
{
	uint64_t state = test_seed();
	size_t descriptors;

	make_files();
	descriptors = open_descriptors();
	for (int round = 0; round < (test_is_slow() ? 6 : 36); round++) {
		struct pinbuf_load_opts *opts =
			LOAD(.mode = modes[round % 3], .depth = test_random_below(&state, 5),
			     .read_size =
				     round % 4 ? test_random_size(&state, KiB(16), MiB(4)) : 0);
		struct pinbuf_fence *fences[MOST_PIECES] = { 0 };
		struct pinbuf *bufs[MOST_PIECES];
		struct list list;

		make_list(&list, &state);
		for (size_t i = 0; i < list.count; i += 5) {
			size_t size = bytes_of(&list.pieces[i]) + 2;

			list.pieces[i].data = (char *)memset(malloc(size), GUARD, size) + 1;
		}
		ASSERT_EQ(0, pinbuf_set_threads((int)test_random_below(&state, 4)));
		ASSERT_EQ(0, round % 2 ? pinbuf_load_pieces(list.pieces, list.count, bufs, opts) :
					 pinbuf_load_pieces_async(list.pieces, list.count, bufs,
								  fences, opts));
		for (size_t i = 0; i < list.count; i++) {
			ASSERT_EQ(0, fences[i] ? pinbuf_fence_wait(fences[i], PINBUF_FOREVER) : 0);
			ASSERT_TRUE(consume_piece(&list, i, bufs[i], opts->mode));
			pinbuf_fence_unref(fences[i]);
		}
		ASSERT_EQ(descriptors, open_descriptors());
	}
	EXPECT_EQ(0, live_blocks());
}

TEST(random_pieces_are_mapped_unless_they_must_be_copied)
{
	static const uint64_t flags[] = { 0, PINBUF_FILE_MAP_PRIVATE, PINBUF_FILE_PIN,
					  PINBUF_FILE_PIN | PINBUF_FILE_MAP_PRIVATE };
	uint64_t state = test_seed();
	size_t descriptors;

	make_files();
	descriptors = open_descriptors();
	for (int round = 0; round < (test_is_slow() ? 4 : 16); round++) {
		struct pinbuf_load_opts *opts =
			LOAD(.mode = PINBUF_FILE_MAP,
			     .flags = flags[round % 4] | PINBUF_FILE_PAGEABLE);
		struct pinbuf *bufs[MOST_PIECES];
		struct list list;

		make_list(&list, &state);
		ASSERT_EQ(0, pinbuf_load_pieces(list.pieces, list.count, bufs, opts));
		ASSERT_EQ(descriptors, open_descriptors());
		for (size_t i = 0; i < list.count; i++) {
			const struct pinbuf_piece *piece = &list.pieces[i];

			EXPECT_EQ(piece->size && (piece->rows < 2 || piece->pitch == piece->size) &&
					  piece->offset % (piece->alignment ?: 1) == 0,
				  pinbuf_is_mapped(bufs[i]));
			ASSERT_TRUE(consume_piece(&list, i, bufs[i], PINBUF_FILE_MAP));
		}
	}
	EXPECT_EQ(0, live_blocks());
}

TEST(random_pieces_stream_in_order)
{
	uint64_t state = test_seed();

	make_files();
	for (int round = 0; round < (test_is_slow() ? 3 : 18); round++) {
		struct pinbuf_stream_opts *opts =
			STREAM(.mode = modes[round % 3],
			       .buffer_size = test_random_size(&state, KiB(32), MiB(1)));
		struct pinbuf_chunk chunk = { .struct_size = sizeof(chunk) };
		struct pinbuf_stream *stream;
		struct list list;

		make_list(&list, &state);
		stream = pinbuf_stream_open_pieces(list.pieces, list.count, opts);
		for (size_t i = 0, done = 0; i < list.count;) {
			size_t size;

			ASSERT_EQ(0, pinbuf_stream_next(stream, &chunk, 0));
			size = pinbuf_size(chunk.buf);
			ASSERT_EQ(i, chunk.range);
			ASSERT_EQ(done, chunk.range_offset);
			ASSERT_EQ(bytes_of(&list.pieces[i]), chunk.range_size);
			ASSERT_TRUE(holds_part(&list, i, pinbuf_data(chunk.buf), done, size));
			ASSERT_TRUE(!size || has_alignment(&list.pieces[i], pinbuf_data(chunk.buf),
							   opts->mode));
			pinbuf_unref(chunk.buf);
			done += size;
			if (done == chunk.range_size) {
				done = 0;
				i++;
			}
		}
		ASSERT_EQ(0, pinbuf_stream_next(stream, &chunk, 0));
		ASSERT_EQ(NULL, chunk.buf);
		pinbuf_stream_close(stream);
	}
	EXPECT_EQ(0, live_blocks());
}

TEST(many_pieces_in_many_files_need_few_descriptors_and_reads)
{
	size_t files = test_is_slow() ? 150 : 1000, count = files * (test_is_slow() ? 10 : 100);
	struct pinbuf_file_report report = { .struct_size = sizeof(report) };
	struct pinbuf_piece *pieces = calloc(count, sizeof(*pieces));
	struct pinbuf **bufs = calloc(count, sizeof(struct pinbuf *));
	const char *file = test_file(1000, 0);

	for (size_t i = 0; i < count; i++) {
		char name[32];

		snprintf(name, sizeof(name), "shard-%zu", i);
		pieces[i] = (struct pinbuf_piece){
			.path = i < files ? test_path(name) : pieces[i % files].path,
			.offset = i / files * 10,
			.size = 10,
		};
		ASSERT_EQ(0, i < files ? link(file, pieces[i].path) : 0);
	}
	ASSERT_EQ(0, pinbuf_set_threads(64));
	ASSERT_EQ(0, setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 128, 128 }));
	ASSERT_EQ(0, pinbuf_load_pieces(pieces, count, bufs,
					LOAD(.mode = PINBUF_FILE_AUTO, .report = &report)));
	EXPECT_EQ(files, report.transfers);
	for (size_t i = 0; i < count; i++)
		ASSERT_TRUE(consume_pattern(bufs[i], pieces[i].offset, 10));
	free(bufs);
	free(pieces);
}

TEST(wide_gaps_between_rows_are_not_read_and_narrow_rows_share_reads)
{
	struct pinbuf_file_report report = { .struct_size = sizeof(report) };
	struct pinbuf_piece piece = {
		.path = test_file(MiB(1), 0), .size = 100, .rows = 16, .pitch = KiB(64)
	};
	char data[KiB(32)];

	piece.data = data;
	ASSERT_EQ(0, pinbuf_load_pieces(&piece, 1, NULL, LOAD(.report = &report)));
	EXPECT_EQ(1600, report.buffered_bytes);
	piece.size = 2;
	piece.rows = KiB(16);
	piece.pitch = 64;
	ASSERT_EQ(0, pinbuf_load_pieces(&piece, 1, NULL, LOAD(.report = &report)));
	EXPECT_EQ(4, report.transfers);
}

TEST(pipe_gives_its_pieces_beside_a_file)
{
	struct pinbuf_piece pieces[] = { { .path = test_file(100, 0), .size = PINBUF_TO_END },
					 { .offset = 1, .size = 2, .rows = 3, .pitch = 4 } };
	struct progress_log log = { 0 };
	struct pinbuf_fence *fences[2];
	struct pinbuf *bufs[2];
	int ends[2];

	ASSERT_EQ(0, pipe(ends));
	ASSERT_EQ(12, write(ends[1], "abcdefghijkl", 12));
	pieces[1].fd = ends[0];
	EXPECT_EQ(-ESPIPE, pinbuf_load_pieces_async(pieces, 2, bufs, fences, NULL));
	ASSERT_EQ(0, pinbuf_load_pieces(pieces, 2, bufs,
					LOAD(.progress = record_progress, .context = &log)));
	EXPECT_TRUE(consume_pattern(bufs[0], 0, 100));
	EXPECT_EQ(0, memcmp("bcfgjk", pinbuf_data(bufs[1]), 6));
	EXPECT_EQ(111, log.done);
	EXPECT_EQ(111, log.total);
	pinbuf_unref(bufs[1]);
}

TEST(bad_piece_is_refused_before_any_memory_is_taken)
{
	const char *path = test_file(MiB(1), 0);
	char byte;
	const struct {
		struct pinbuf_piece piece;
		int err;
		const char *text;
	} cases[] = {
		{ { .path = test_path("missing"), .size = 1 }, -ENOENT, "missing" },
		{ { .fd = -1, .size = 1 }, -EBADF, "descriptor -1" },
		{ { .path = path, .offset = MiB(1), .size = 1 }, -ERANGE, path },
		{ { .path = path, .size = 1, .rows = 2, .pitch = MiB(1) }, -ERANGE, path },
		{ { .path = path, .offset = UINT64_MAX, .size = 1, .rows = 2, .pitch = 2 },
		  -ERANGE,
		  path },
		{ { .path = path, .size = 2, .rows = SIZE_MAX / 2 + 2, .pitch = 2 },
		  -ERANGE,
		  "piece 1" },
		{ { .path = path, .size = 2, .rows = 2, .pitch = 1 }, -EINVAL, "pitch" },
		{ { .path = path, .size = PINBUF_TO_END, .rows = 2, .pitch = 9 },
		  -EINVAL,
		  "pitch" },
		{ { .path = path, .size = PINBUF_TO_END, .data = &byte }, -EINVAL, "piece 1" },
		{ { .path = path, .size = 1, .alignment = 3 }, -EINVAL, "align" },
	};
	struct pinbuf_piece pieces[2] = { { .path = path, .size = PINBUF_TO_END } };
	struct pinbuf_stats stats = { .struct_size = sizeof(stats) };
	struct pinbuf_fence *fences[2];
	struct pinbuf *bufs[2];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		pieces[1] = cases[i].piece;
		EXPECT_EQ(cases[i].err, pinbuf_load_pieces(pieces, 2, bufs, NULL));
		EXPECT_ERROR_SAYS(cases[i].text);
		EXPECT_EQ(cases[i].err, pinbuf_load_pieces_async(pieces, 2, bufs, fences, NULL));
		EXPECT_TRUE(!bufs[0] && !fences[0]);
		EXPECT_NULL_WITH(-cases[i].err, pinbuf_stream_open_pieces(pieces, 2, NULL));
	}
	EXPECT_EQ(-EINVAL, pinbuf_load_pieces(pieces, 1, NULL, NULL));
	EXPECT_EQ(-EINVAL, pinbuf_load_pieces(pieces, 1, bufs, LOAD(.mode = PINBUF_FILE_LAZY)));
	EXPECT_EQ(0, pinbuf_load_pieces_async(NULL, 0, NULL, NULL, NULL));
	ASSERT_EQ(0, pinbuf_get_stats(NULL, &stats));
	EXPECT_EQ(0, stats.held_bytes);
}

static int grow_last_file(uint64_t done, uint64_t total, void *context)
{
	return done ? 0 : truncate(paths[FILES - 1], MiB(1));
}

TEST(file_that_changes_while_it_is_closed_is_an_error)
{
	struct pinbuf_piece pieces[FILES];
	struct pinbuf *bufs[FILES];

	make_files();
	for (size_t i = 0; i < FILES; i++)
		pieces[i] = (struct pinbuf_piece){ .path = paths[i], .size = 10 };
	EXPECT_EQ(-EIO, pinbuf_load_pieces(pieces, FILES, bufs, LOAD(.progress = grow_last_file)));
	EXPECT_ERROR_SAYS(paths[FILES - 1]);
	EXPECT_EQ(0, live_blocks());
}

static int leave_directory(uint64_t done, uint64_t total, void *context)
{
	return chdir("/");
}

TEST(relative_paths_outlast_a_change_of_directory)
{
	struct pinbuf_chunk chunk = { .struct_size = sizeof(chunk) };
	struct pinbuf_fence *fences[FILES];
	struct pinbuf_piece pieces[FILES];
	struct pinbuf_stream *stream;
	struct pinbuf *bufs[FILES];

	make_files();
	for (size_t i = 0; i < FILES; i++)
		pieces[i] = (struct pinbuf_piece){ .path = strrchr(paths[i], '/') + 1, .size = 10 };
	ASSERT_EQ(0, chdir(test_path("")));
	stream = pinbuf_stream_open_pieces(pieces, FILES, NULL);
	ASSERT_EQ(0, pinbuf_load_pieces_async(pieces, FILES, bufs, fences,
					      LOAD(.progress = leave_directory)));
	for (size_t i = 0; i < FILES; i++) {
		ASSERT_EQ(0, pinbuf_fence_wait(fences[i], PINBUF_FOREVER));
		EXPECT_TRUE(consume_pattern(bufs[i], i, 10));
		pinbuf_fence_unref(fences[i]);
		ASSERT_EQ(0, pinbuf_stream_next(stream, &chunk, 0));
		EXPECT_TRUE(consume_pattern(chunk.buf, i, 10));
	}
	pinbuf_stream_close(stream);
}

/* A load of layers on one worker, which pauses in the third until the test lets it go on. */
#define LAYERS 6
#define LAYER MiB(2)

FIXTURE(paused)
{
	struct pinbuf_fence *fences[LAYERS], *cancel;
	struct pinbuf *bufs[LAYERS];
	const char *path;
	sem_t go_on;
};

static int pause_in_third_layer(uint64_t done, uint64_t total, void *go_on)
{
	/* With one worker there is one batch at a time, and each is a layer. */
	return done == 3 * LAYER ? sem_wait(go_on) : 0;
}

FIXTURE_SETUP(paused)
{
	struct pinbuf_piece pieces[LAYERS];
	int fd;

	self->path = test_file(LAYERS * LAYER, 0);
	fd = open(self->path, O_RDONLY);
	for (size_t i = 0; i < LAYERS; i++)
		pieces[i] = (struct pinbuf_piece){ .fd = fd,
						   .offset = (LAYERS - 1 - i) * LAYER,
						   .size = LAYER };
	sem_init(&self->go_on, 0, 0);
	self->cancel = pinbuf_fence_new();
	ASSERT_EQ(0, pinbuf_set_threads(1));
	ASSERT_EQ(0,
		  pinbuf_load_pieces_async(pieces, LAYERS, self->bufs, self->fences,
					   LOAD(.progress = pause_in_third_layer,
						.context = &self->go_on, .cancel = self->cancel)));
	close(fd);
	for (size_t i = 0; i < 2; i++) {
		ASSERT_EQ(0, pinbuf_fence_wait(self->fences[i], PINBUF_FOREVER));
		ASSERT_TRUE(consume_pattern(self->bufs[i], pieces[i].offset, LAYER));
	}
	ASSERT_EQ(-EINPROGRESS, pinbuf_fence_poll(self->fences[2]));
}

FIXTURE_TEARDOWN(paused)
{
	for (size_t i = 0; i < LAYERS; i++)
		pinbuf_fence_unref(self->fences[i]);
	pinbuf_fence_unref(self->cancel);
	EXPECT_EQ(0, live_blocks());
}

TEST_F(paused, last_fence_stands_for_all)
{
	sem_post(&self->go_on);
	ASSERT_EQ(0, pinbuf_fence_wait(self->fences[LAYERS - 1], PINBUF_FOREVER));
	for (size_t i = 2; i < LAYERS; i++) {
		EXPECT_EQ(0, pinbuf_fence_poll(self->fences[i]));
		EXPECT_TRUE(consume_pattern(self->bufs[i], (LAYERS - 1 - i) * LAYER, LAYER));
	}
}

TEST_F(paused, cancelling_fails_the_rest)
{
	ASSERT_EQ(0, pinbuf_fence_signal(self->cancel, 0));
	sem_post(&self->go_on);
	for (size_t i = 2; i < LAYERS; i++) {
		EXPECT_EQ(-ECANCELED, pinbuf_fence_wait(self->fences[i], PINBUF_FOREVER));
		EXPECT_EQ(NULL, self->bufs[i]);
	}
}

TEST_F(paused, error_arrives_through_the_fences)
{
	ASSERT_EQ(0, truncate(self->path, 100));
	sem_post(&self->go_on);
	EXPECT_EQ(-EIO, pinbuf_fence_wait(self->fences[LAYERS - 1], PINBUF_FOREVER));
	EXPECT_ERROR_SAYS("load it when nothing is changing it");
	pinbuf_unref(self->bufs[2]);
}

TEST(progress_of_many_pieces_stays_on_the_calling_thread)
{
	const char *path = test_file(MiB(5), 0);
	struct progress_log log = { 0 };
	struct pinbuf_piece pieces[4];
	struct pinbuf *bufs[4];

	for (size_t i = 0; i < 4; i++)
		pieces[i] = (struct pinbuf_piece){ .path = path,
						   .offset = i,
						   .size = MiB(1) << (i % 3) };
	ASSERT_EQ(0, pinbuf_set_threads(3));
	ASSERT_EQ(0, pinbuf_load_pieces(pieces, 4, bufs,
					LOAD(.progress = record_progress, .context = &log)));
	EXPECT_EQ(MiB(8), log.done);
	EXPECT_EQ(MiB(8), log.total);
	EXPECT_FALSE(log.fell || log.left_thread);
	for (size_t i = 0; i < 4; i++)
		EXPECT_TRUE(consume_pattern(bufs[i], i, pieces[i].size));
}

TEST_HARNESS_MAIN
