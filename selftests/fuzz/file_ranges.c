// SPDX-License-Identifier: GPL-2.0
/* Any list of ranges, loaded, read or streamed in any mode: the file's bytes, or ERANGE. */
#include <errno.h>

#include "ranges.h"

#define MOST_RANGES 12

struct list {
	struct pinbuf_file_range asked[MOST_RANGES], real[MOST_RANGES];
	size_t count;
	bool outside;
	enum pinbuf_file_mode mode;
	size_t alignment;
};

static char bytes[FILE_SIZE];
static struct file source;

static void consume(struct pinbuf *buf, uint64_t offset, size_t size, size_t alignment)
{
	const char *data = pinbuf_data(buf);

	require(buf && pinbuf_size(buf) == size);
	require(!size ||
		(!memcmp(data, bytes + offset, size) && !((uintptr_t)data % (alignment ?: 1))));
	pinbuf_unref(buf);
}

static void load(const struct list *list)
{
	/* A map cannot move its bytes. */
	size_t alignment = list->mode == PINBUF_FILE_MAP ? 0 : list->alignment;
	struct pinbuf_load_opts opts = { sizeof(opts), .mode = list->mode, .alignment = alignment };
	struct pinbuf *bufs[MOST_RANGES];
	int err = pinbuf_load_ranges(source.path, list->asked, list->count, bufs, &opts);

	require(err == (list->outside ? -ERANGE : 0));
	for (size_t i = 0; i < list->count; i++) {
		if (err)
			require(!bufs[i]);
		else
			consume(bufs[i], list->real[i].offset, list->real[i].size, alignment);
	}
}

/* Each range has a block of its exact size, so the sanitizer sees a byte too many. */
static void read_into(const struct list *list)
{
	struct pinbuf_load_opts opts = { sizeof(opts), .mode = list->mode };
	struct pinbuf_file_read reads[MOST_RANGES];

	for (size_t i = 0; i < list->count; i++)
		reads[i] = (struct pinbuf_file_read){ list->real[i].offset, list->real[i].size,
						      malloc(list->real[i].size) };
	require(!pinbuf_read_into_fd(source.fd, reads, list->count, &opts));
	for (size_t i = 0; i < list->count; i++) {
		require(!memcmp(reads[i].data, bytes + reads[i].offset, reads[i].size));
		free(reads[i].data);
	}
}

static void stream(const struct list *list, unsigned int choice)
{
	struct pinbuf_stream_opts opts = { sizeof(opts), .mode = list->mode,
					   .buffers = 1 + choice % 3,
					   .buffer_size = (choice / 3 % 32 + 1) * 4096,
					   .alignment = list->alignment };
	struct pinbuf_stream *reader =
		pinbuf_stream_open_fd(source.fd, list->asked, list->count, &opts);
	struct pinbuf_chunk chunk = { .struct_size = sizeof(chunk) };

	require(list->outside ? !reader && errno == ERANGE : reader != NULL);
	if (!reader)
		return;
	for (size_t i = 0; i < list->count; i++) {
		size_t done = 0;

		do {
			require(!pinbuf_stream_next(reader, &chunk, PINBUF_FOREVER));
			require(chunk.range == i && chunk.range_offset == done &&
				chunk.range_size == list->real[i].size &&
				chunk.file_offset == list->real[i].offset + done);
			done += pinbuf_size(chunk.buf);
			require(done <= list->real[i].size);
			consume(chunk.buf, chunk.file_offset, pinbuf_size(chunk.buf),
				list->alignment);
		} while (done < list->real[i].size);
	}
	require(!pinbuf_stream_next(reader, &chunk, PINBUF_FOREVER) && !chunk.buf);
	pinbuf_stream_close(reader);
}

/* Some ranges follow the one before, since the loader joins neighbours. */
static void take_list(struct input *input, struct list *list)
{
	bool may_leave = take(input, 1) % 4 == 1;
	size_t wanted = take(input, 1) % (MOST_RANGES + 1);
	uint64_t end = 0;

	while (wanted--) {
		struct pinbuf_file_range *asked = &list->asked[list->count];
		struct pinbuf_file_range *real = &list->real[list->count];
		bool inside;

		asked->offset = take(input, 1) % 4 ? take_number(input) : end;
		asked->size = take_number(input);
		*real = *asked;
		inside = resolve(real);
		if (!inside && !may_leave)
			continue;
		list->outside |= !inside;
		list->count++;
		end = real->offset + real->size;
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct pinbuf_stats stats = { .struct_size = sizeof(stats) };
	struct input input = { data, size };
	unsigned int way = take(&input, 1), shift = take(&input, 1) % 32;
	struct list list = { .mode = way % 4, .alignment = shift < 14 ? 1UL << shift : 0 };
	bool transfers = list.mode == PINBUF_FILE_READ || list.mode == PINBUF_FILE_DIRECT;

	if (!*source.path) {
		/* One thread makes a round repeatable. */
		require(!pinbuf_set_threads(0) && !pinbuf_set_require(PINBUF_PAGEABLE));
		source = new_random_file(bytes);
	}
	take_list(&input, &list);
	if (transfers && way / 4 % 3 == 1)
		stream(&list, take(&input, 1));
	else if (transfers && way / 4 % 3 == 2 && !list.outside)
		read_into(&list);
	else
		load(&list);
	require(!pinbuf_get_stats(NULL, &stats) && !stats.live_blocks);
	return 0;
}
