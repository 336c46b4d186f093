// SPDX-License-Identifier: MIT
/* The calls that load: each makes a manifest of its list, and hands that to a mode. */
#include "file/load/lazy.h"
#include "file/load/loading.h"
#include "file/map/map.h"
#include "file/map/pieces.h"
#include "file/options.h"

static int clear_buffers(struct pinbuf **bufs, size_t count)
{
	int err = pb_check_range_list(bufs, count);

	for (size_t i = 0; !err && i < count; i++)
		bufs[i] = NULL;
	return err;
}

static void drop_buffers(struct pinbuf **bufs, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		pinbuf_unref(bufs[i]);
		bufs[i] = NULL;
	}
}

/* Maps and lazy buffers, which move no bytes now. */
static int refer_to_file(struct pb_loading *loading)
{
	struct pb_manifest *manifest = &loading->manifest;
	int err;

	manifest->lasting = true;
	manifest->use = PB_USE_LATER;
	err = pb_manifest_check(manifest, &loading->reader.tally);
	if (err || !manifest->count)
		return err;
	if (loading->opts.mode == PINBUF_FILE_MAP)
		err = pb_map_ranges(manifest, &loading->opts, loading->bufs);
	else
		err = pb_lazy_ranges(manifest, &loading->opts, loading->bufs);
	if (err)
		drop_buffers(loading->bufs, manifest->count);
	return err;
}

static int check_pieces(struct pb_loading *loading, enum pb_use use)
{
	struct pb_manifest *manifest = &loading->manifest;
	int err = 0;

	for (size_t i = 0; !err && !loading->bufs && i < manifest->count; i++) {
		const struct pb_read *read = &manifest->pieces[i].read;

		if (read->size && !read->data)
			err = pb_fail(EINVAL, "piece %zu goes to NULL; give it room for %zu bytes",
				      i, read->size);
	}
	manifest->use = use;
	return err ?: pb_manifest_check(manifest, &loading->reader.tally);
}

static int prepare_to_read(struct pb_loading *loading)
{
	return pb_check_reading(loading->opts.mode, loading->opts.flags) ?:
		       check_pieces(loading, PB_USE_COPY);
}

static int read_now(struct pb_loading *loading)
{
	return prepare_to_read(loading) ?: pb_loading_run(loading);
}

/* What cannot be mapped is read first, since mapping closes the files. */
static int load_in_place(struct pb_loading *loading)
{
	const struct pinbuf_load_opts *opts = &loading->opts;
	struct pb_manifest *manifest = &loading->manifest;
	struct pb_tally *tally = &loading->reader.tally;
	size_t count = manifest->count, copies;
	int err;

	if ((opts->flags & PINBUF_FILE_MAP_SHARED) || opts->map_room)
		return pb_fail(
			EINVAL,
			"pieces take neither PINBUF_FILE_MAP_SHARED nor map_room; use pinbuf_load()");
	manifest->lasting = true;
	err = check_pieces(loading, PB_USE_LATER);
	if (err)
		return err;
	copies = manifest->count = pb_set_copies_apart(manifest, opts);
	err = pb_loading_run(loading);
	manifest->count = count;
	if (!err)
		err = pb_map_pieces(manifest, copies, opts, tally, loading->bufs) ?:
			      pb_tally_tell(tally, pb_manifest_name(manifest));
	if (err && loading->bufs)
		drop_buffers(loading->bufs, count);
	return err;
}

static int end(struct pb_loading *loading, int err)
{
	pb_loading_free(loading);
	return err;
}

static int load_ranges(struct pb_origin origin, const struct pinbuf_file_range *ranges,
		       size_t count, struct pinbuf **bufs, const struct pinbuf_load_opts *opts)
{
	struct pb_loading *loading = clear_buffers(bufs, count) ? NULL : pb_loading_new(opts, bufs);
	int err;

	if (!loading)
		return pb_errno();
	err = pb_manifest_of_ranges(&loading->manifest, origin, ranges, count);
	if (err)
		return end(loading, err);
	if (loading->opts.flags & PINBUF_FILE_PIN)
		return end(loading, load_in_place(loading));
	if (loading->opts.mode == PINBUF_FILE_MAP || loading->opts.mode == PINBUF_FILE_LAZY)
		return end(loading, refer_to_file(loading));
	return end(loading, read_now(loading));
}

int pinbuf_load_ranges(const char *path, const struct pinbuf_file_range *ranges, size_t count,
		       struct pinbuf **bufs, const struct pinbuf_load_opts *opts)
{
	return load_ranges(PB_BY_PATH(path), ranges, count, bufs, opts);
}

int pinbuf_load_ranges_fd(int fd, const struct pinbuf_file_range *ranges, size_t count,
			  struct pinbuf **bufs, const struct pinbuf_load_opts *opts)
{
	return load_ranges(PB_BY_FD(fd), ranges, count, bufs, opts);
}

struct pinbuf *pinbuf_load(const char *path, uint64_t offset, size_t size,
			   const struct pinbuf_load_opts *opts)
{
	struct pinbuf *buf = NULL;

	load_ranges(PB_BY_PATH(path), &(struct pinbuf_file_range){ offset, size }, 1, &buf, opts);
	return buf;
}

struct pinbuf *pinbuf_load_fd(int fd, uint64_t offset, size_t size,
			      const struct pinbuf_load_opts *opts)
{
	struct pinbuf *buf = NULL;

	load_ranges(PB_BY_FD(fd), &(struct pinbuf_file_range){ offset, size }, 1, &buf, opts);
	return buf;
}

static int read_into(struct pb_origin origin, const struct pinbuf_file_read *reads, size_t count,
		     const struct pinbuf_load_opts *opts)
{
	struct pb_loading *loading = pb_loading_new(opts, NULL);

	if (!loading)
		return pb_errno();
	return end(loading, pb_manifest_of_reads(&loading->manifest, origin, reads, count) ?:
				    read_now(loading));
}

int pinbuf_read_into(const char *path, const struct pinbuf_file_read *reads, size_t count,
		     const struct pinbuf_load_opts *opts)
{
	return read_into(PB_BY_PATH(path), reads, count, opts);
}

int pinbuf_read_into_fd(int fd, const struct pinbuf_file_read *reads, size_t count,
			const struct pinbuf_load_opts *opts)
{
	return read_into(PB_BY_FD(fd), reads, count, opts);
}

static struct pb_loading *loading_of_pieces(const struct pinbuf_piece *pieces, size_t count,
					    struct pinbuf **bufs,
					    const struct pinbuf_load_opts *opts)
{
	struct pb_loading *loading;

	if (bufs && clear_buffers(bufs, count))
		return NULL;
	loading = pb_loading_new(opts, bufs);
	if (!loading || !pb_manifest_of_pieces(&loading->manifest, pieces, count))
		return loading;
	pb_loading_free(loading);
	return NULL;
}

int pinbuf_load_pieces(const struct pinbuf_piece *pieces, size_t count, struct pinbuf **bufs,
		       const struct pinbuf_load_opts *opts)
{
	struct pb_loading *loading = loading_of_pieces(pieces, count, bufs, opts);

	if (!loading)
		return pb_errno();
	return end(loading, loading->opts.mode == PINBUF_FILE_MAP ? load_in_place(loading) :
								    read_now(loading));
}

int pinbuf_load_pieces_async(const struct pinbuf_piece *pieces, size_t count, struct pinbuf **bufs,
			     struct pinbuf_fence **fences, const struct pinbuf_load_opts *opts)
{
	int err = pb_check_range_list(fences, count);
	struct pb_loading *loading;

	if (err)
		return err;
	for (size_t i = 0; i < count; i++)
		fences[i] = NULL;
	loading = loading_of_pieces(pieces, count, bufs, opts);
	if (!loading)
		return pb_errno();
	loading->manifest.lasting = true;
	err = prepare_to_read(loading) ?: pb_loading_start(loading, fences);
	return err ? end(loading, err) : 0;
}
