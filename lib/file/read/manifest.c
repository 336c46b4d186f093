// SPDX-License-Identifier: MIT
/* Copying and checking a list of pieces, with few of its files open at a time. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "file/options.h"
#include "file/read/manifest.h"
#include "file/read/spool.h"
#include "region/fill/room.h"

/* The others are closed after the check, and opened again whenever they are read. */
#define FILES_KEPT_OPEN 16
/* Huge pages are read ahead if the pieces fill at least this fraction of their stretch of a file. */
#define LEAST_DENSITY 4
/* The stretch is read from end to end if the gaps take at most this fraction of it. */
#define MOST_GAPS 8

static int begin(struct pb_manifest *manifest, const void *list, size_t count)
{
	int err = pb_check_range_list(list, count);

	if (err)
		return err;
	manifest->pieces = pb_zalloc(pb_max(count, 1) * sizeof(*manifest->pieces));
	return manifest->pieces ? 0 : -ENOMEM;
}

static int add_input(struct pb_manifest *manifest, struct pb_origin origin)
{
	if (manifest->input_count == manifest->input_room) {
		size_t room = 2 * manifest->input_room + 1;
		struct pb_input *more = reallocarray(manifest->inputs, room, sizeof(*more));

		if (!more)
			return pb_fail_metadata();
		manifest->inputs = more;
		manifest->input_room = room;
	}
	if (origin.path) {
		origin.path = strdup(origin.path);
		if (!origin.path)
			return pb_fail_metadata();
	}
	manifest->inputs[manifest->input_count++] =
		(struct pb_input){ .origin = origin, .start = UINT64_MAX };
	return 0;
}

/* From the first byte of @read to its last. */
static size_t reach_of(const struct pb_read *read)
{
	return read->width ? pb_read_offset(read, read->size - 1) + 1 - read->offset : read->size;
}

static int take_rows(struct pb_read *read, const struct pinbuf_piece *piece, size_t index)
{
	if (piece->size > piece->pitch)
		return pb_fail(EINVAL,
			       "piece %zu has rows of %zu bytes, but a pitch of %" PRIu64
			       "; give a size no larger than the pitch",
			       index, piece->size, piece->pitch);
	if (piece->size > INT64_MAX || piece->pitch > INT64_MAX / (piece->rows - 1))
		return pb_fail(ERANGE, "the %zu rows of piece %zu fit in no file; check its shape",
			       piece->rows, index);
	read->size = piece->rows * piece->size;
	if (piece->pitch > piece->size) {
		read->width = piece->size;
		read->pitch = piece->pitch;
	}
	return 0;
}

static int add_piece(struct pb_manifest *manifest, uint32_t input, const struct pinbuf_piece *piece)
{
	struct pb_read read = { .offset = piece->offset, .size = piece->size, .data = piece->data };
	struct pb_input *file = &manifest->inputs[input];
	size_t index = manifest->count;
	bool to_end = piece->size == PINBUF_TO_END;
	int err = pb_check_alignment(piece->alignment);
	uint64_t end;

	if (!err && to_end && piece->data)
		err = pb_fail(EINVAL,
			      "piece %zu has the size PINBUF_TO_END; give that of its memory",
			      index);
	if (!err && piece->rows > 1 && piece->size)
		err = take_rows(&read, piece, index);
	if (err)
		return err;
	if (pb_add_overflows(read.offset, to_end ? 0 : reach_of(&read), &end))
		end = UINT64_MAX;
	file->start = pb_min(file->start, read.offset);
	file->end = pb_max(file->end, end);
	file->bytes += to_end ? 0 : read.size;
	file->to_end |= to_end;
	manifest->pieces[manifest->count++] =
		(struct pb_piece){ read, piece->alignment, input, (uint32_t)index };
	return 0;
}

int pb_manifest_of_ranges(struct pb_manifest *manifest, struct pb_origin origin,
			  const struct pinbuf_file_range *ranges, size_t count)
{
	int err = begin(manifest, ranges, count) ?: add_input(manifest, origin);

	for (size_t i = 0; !err && i < count; i++)
		err = add_piece(manifest, 0,
				&(struct pinbuf_piece){ .offset = ranges[i].offset,
							.size = ranges[i].size });
	return err;
}

int pb_manifest_of_reads(struct pb_manifest *manifest, struct pb_origin origin,
			 const struct pinbuf_file_read *reads, size_t count)
{
	int err = begin(manifest, reads, count) ?: add_input(manifest, origin);

	for (size_t i = 0; !err && i < count; i++)
		err = add_piece(manifest, 0,
				&(struct pinbuf_piece){ .offset = reads[i].offset,
							.size = reads[i].size,
							.data = reads[i].data });
	return err;
}

static bool is_origin_of(struct pb_origin origin, const struct pinbuf_piece *piece)
{
	if (origin.by_fd)
		return !piece->path && piece->fd == origin.fd;
	return piece->path && !strcmp(piece->path, origin.path);
}

/* The entry for the file of @piece, in a hash table of 1 << @bits numbers of inputs, plus 1. */
static uint32_t *find_input(const struct pb_manifest *manifest, uint32_t *table, unsigned int bits,
			    const struct pinbuf_piece *piece)
{
	uint64_t key = piece->path ? 0 : (uint64_t)piece->fd;
	size_t at;

	for (const char *c = piece->path; c && *c; c++)
		key = key * 257 + (unsigned char)*c;
	at = pb_hash(key, bits);
	while (table[at] && !is_origin_of(manifest->inputs[table[at] - 1].origin, piece))
		at = (at + 1) % ((size_t)1 << bits);
	return &table[at];
}

int pb_manifest_of_pieces(struct pb_manifest *manifest, const struct pinbuf_piece *pieces,
			  size_t count)
{
	unsigned int bits = pb_log2(count | 1) + 2;
	int err = begin(manifest, pieces, count);
	uint32_t *table = err ? NULL : pb_zalloc(sizeof(*table) << bits);

	if (!table)
		return pb_errno();
	for (size_t i = 0; !err && i < count; i++) {
		const struct pinbuf_piece *piece = &pieces[i];
		uint32_t *entry = find_input(manifest, table, bits, piece);

		if (!*entry) {
			err = add_input(manifest, piece->path ? PB_BY_PATH(piece->path) :
								PB_BY_FD(piece->fd));
			*entry = (uint32_t)manifest->input_count;
		}
		if (!err)
			err = add_piece(manifest, *entry - 1, piece);
	}
	free(table);
	return err;
}

static struct pb_file *open_input(const struct pb_manifest *manifest, const struct pb_input *input)
{
	return pb_file_open(input->origin, manifest->mode, manifest->flags, manifest->lasting);
}

/* The caller may change its directory before the file is opened again. */
static int anchor_path(struct pb_input *input)
{
	char *path = pb_absolute_path(input->origin.path);

	if (!path)
		return pb_errno();
	free((char *)input->origin.path);
	input->origin.path = path;
	return 0;
}

static int identify(const struct pb_file *file, uint64_t *which)
{
	struct pinbuf_file_id id = { .struct_size = sizeof(id) };
	int err = file->must_not_change ? pinbuf_identify(file->descriptor->fd, &id) : 0;

	*which = id.file;
	return err;
}

/* A look costs more than a small load, and an old answer can only cost time. */
static uint64_t recent_room(void)
{
	static _Atomic(int64_t) stale_ns;
	static _Atomic(uint64_t) spare;

	if (pb_now_ns() >= pb_acquire(&stale_ns)) {
		pb_store(&spare, pb_room(INT64_MAX, NULL).spare);
		pb_publish(&stale_ns, pb_deadline_ns(NS_PER_SECOND / 10));
	}
	return pb_load(&spare);
}

/* All of the file must fit, since other processes are likely to want the rest. */
static bool fits_in_cache(uint64_t *footprint, uint64_t file_size)
{
	uint64_t bytes = *footprint + file_size;

	if (bytes > PB_LONG_LOAD && bytes > recent_room())
		return false;
	*footprint = bytes;
	return true;
}

/* @footprint is what the load puts in memory: its copies, and the files that go through the cache. */
static void choose_way(const struct pb_manifest *manifest, struct pb_input *input,
		       uint64_t *footprint)
{
	struct pb_file *file = input->file;
	uint64_t start = pb_min(input->start, file->size);
	uint64_t end = input->to_end ? file->size : pb_min(input->end, file->size);
	uint64_t bytes = input->to_end ? end - start : input->bytes;
	bool is_pin = manifest->flags & PINBUF_FILE_PIN;

	if (input->to_end && manifest->use == PB_USE_COPY)
		*footprint += bytes;
	input->bypass_cache =
		manifest->mode == PINBUF_FILE_AUTO && !fits_in_cache(footprint, file->size);
	if (input->bypass_cache)
		pb_file_open_bypass(file);
	input->direct = pb_file_reads_directly(file, start / 2 + end / 2);
	if (!file->bypass && !input->direct && (manifest->use != PB_USE_LATER || is_pin) &&
	    end >= start + PB_LONG_LOAD && bytes >= (end - start) / LEAST_DENSITY)
		input->read_ahead = pb_seems_cold(file->descriptor->fd, start, end, file->size);
	if (!input->read_ahead)
		return;
	pb_drop_header(file->descriptor->fd, start, end, file->size);
	pb_read_ahead_open(&file->ahead, file->descriptor->fd, file->size);
	if ((manifest->use == PB_USE_COPY || is_pin) &&
	    bytes >= end - start - (end - start) / MOST_GAPS)
		pb_read_ahead_lead(&file->ahead, start, end);
}

static int check_input(struct pb_manifest *manifest, struct pb_input *input, uint64_t *footprint,
		       struct pb_tally *tally)
{
	/* The caller may close its descriptor once the call has returned. */
	bool keep = input - manifest->inputs < FILES_KEPT_OPEN ||
		    (input->origin.by_fd && manifest->lasting);
	struct pb_file *file = open_input(manifest, input);
	int err = 0;

	if (!file)
		return pb_errno();
	input->file = file;
	if (file->sized) {
		choose_way(manifest, input, footprint);
		if (!keep)
			err = identify(file, &input->which);
		if (!err && !keep && manifest->lasting)
			err = anchor_path(input);
	} else {
		err = pb_spool_fill(file, input->start, input->end, input->to_end,
				    manifest->unsized_limit, tally);
	}
	if (!keep || !file->sized)
		pb_file_close(file);
	return err;
}

int pb_manifest_check(struct pb_manifest *manifest, struct pb_tally *tally)
{
	uint64_t footprint = 0;
	int err = 0;

	for (size_t i = 0; manifest->use == PB_USE_COPY && i < manifest->input_count; i++)
		footprint += manifest->inputs[i].bytes;
	tally->total = PINBUF_UNLIMITED;
	for (size_t i = 0; !err && i < manifest->input_count; i++)
		err = check_input(manifest, &manifest->inputs[i], &footprint, tally);
	tally->total = pb_load(&tally->done);

	for (size_t i = 0; !err && i < manifest->count; i++) {
		struct pb_read *read = &manifest->pieces[i].read;
		const struct pb_file *file = manifest->inputs[manifest->pieces[i].input].file;
		size_t reach = reach_of(read);

		err = pb_file_resolve(file, file->size, read->offset, &reach);
		if (!read->width)
			read->size = reach;
		if (file->sized)
			tally->total += read->size;
	}
	return err;
}

static int by_place(const void *left, const void *right)
{
	const struct pb_piece *a = left, *b = right;

	if (a->input != b->input)
		return a->input > b->input ? 1 : -1;
	return (a->read.offset > b->read.offset) - (a->read.offset < b->read.offset);
}

void pb_sort_pieces(struct pb_piece *pieces, size_t count)
{
	qsort(pieces, count, sizeof(*pieces), by_place);
}

static int check_same(const struct pb_input *input, const struct pb_file *file)
{
	const struct pb_file *first = input->file;
	uint64_t which;
	int err = identify(file, &which);

	if (err)
		return err;
	if (!file->sized || which != input->which ||
	    (first->must_not_change && file->version != first->version))
		return pb_fail_changed(first);
	return 0;
}

struct pb_file *pb_manifest_open(const struct pb_manifest *manifest, const struct pb_piece *piece)
{
	const struct pb_input *input = &manifest->inputs[piece->input];
	struct pb_file *file;

	if (input->file->descriptor || !input->file->sized)
		return pb_file_get(input->file);
	file = open_input(manifest, input);
	if (!file)
		return NULL;
	if (check_same(input, file)) {
		pb_file_put(file);
		return NULL;
	}
	if (input->bypass_cache)
		pb_file_open_bypass(file);
	if (input->read_ahead)
		pb_read_ahead_open(&file->ahead, file->descriptor->fd, file->size);
	return file;
}

const char *pb_manifest_name(const struct pb_manifest *manifest)
{
	return manifest->input_count == 1 ? manifest->inputs->file->name : "the files";
}

void pb_manifest_destroy(struct pb_manifest *manifest)
{
	for (size_t i = 0; i < manifest->input_count; i++) {
		if (manifest->inputs[i].file)
			pb_file_put(manifest->inputs[i].file);
		free((char *)manifest->inputs[i].origin.path);
	}
	free(manifest->inputs);
	free(manifest->pieces);
	*manifest = (struct pb_manifest){ 0 };
}
