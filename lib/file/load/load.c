// SPDX-License-Identifier: MIT
/* The calls that load: each opens the file, checks the ranges, and hands them to a mode. */
#include <stdlib.h>
#include <string.h>

#include "file/read/landing.h"
#include "file/load/lazy.h"
#include "file/map/map.h"
#include "file/options.h"
#include "file/read/reader.h"
#include "file/read/spool.h"

struct load {
	struct pinbuf_load_opts opts;
	struct pinbuf_file_read *reads; /* our copy of the ranges */
	size_t count;
	struct pb_file *source;
	struct pb_spool spool;
	struct pb_tally tally;
};

static bool reads_now(const struct load *load)
{
	return load->opts.mode == PINBUF_FILE_READ || load->opts.mode == PINBUF_FILE_DIRECT;
}

/* Leaves load->reads for the caller to fill in. */
static int begin(struct load *load, const struct pinbuf_load_opts *opts, size_t count)
{
	int err = pb_load_opts(&load->opts, opts);

	if (!err)
		err = pb_tally_report(&load->tally, load->opts.report);
	if (err)
		return err;
	load->tally.progress = load->opts.progress;
	load->tally.context = load->opts.context;
	load->count = count;
	load->reads = pb_zalloc(pb_max(count, 1) * sizeof(*load->reads));
	return load->reads ? 0 : -ENOMEM;
}

static int end(struct load *load, int err)
{
	if (load->source)
		pb_file_put(load->source);
	free(load->spool.data);
	free(load->reads);
	if (!err)
		return pb_tally_report(&load->tally, load->opts.report);
	errno = -err;
	return err;
}

static int resolve_ranges(struct load *load, uint64_t file_size)
{
	int err = 0;

	for (size_t i = 0; !err && i < load->count; i++)
		err = pb_file_resolve(load->source, file_size, load->reads[i].offset,
				      &load->reads[i].size);
	return err;
}

/* Afterwards, every range has its real size and lies within the file. */
static int open_file(struct load *load, struct pb_origin origin)
{
	int err;

	load->source = pb_file_open(origin, pb_final_mode(&load->opts), load->opts.flags,
				    !reads_now(load));
	if (!load->source)
		return pb_errno();
	if (!load->source->sized) {
		/* A direct load pads its ranges, and the spool has no bytes for that. */
		load->opts.mode = PINBUF_FILE_READ;
		err = pb_spool_fill(&load->spool, load->source, load->reads, load->count,
				    load->opts.unsized_limit, &load->tally);
		return err ? err : resolve_ranges(load, load->spool.end);
	}
	err = resolve_ranges(load, load->source->size);
	if (err || !reads_now(load))
		return err;
	for (size_t i = 0; i < load->count; i++)
		load->tally.total += load->reads[i].size;
	return pb_tally_tell(&load->tally, load->source->name);
}

static int transfer(struct load *load)
{
	int err = 0;

	if (load->source->sized)
		err = pb_read_ranges(load->source, load->reads, load->count, &load->tally);
	else
		pb_spool_copy(&load->spool, load->reads, load->count);
	return err ? err : pb_tally_tell(&load->tally, load->source->name);
}

static int make_buffers(struct load *load, struct pinbuf **bufs)
{
	struct pb_landing landing = { load->source, &load->opts, &load->tally, load->count > 1 };

	if (load->opts.mode == PINBUF_FILE_MAP)
		return pb_map_ranges(load->source, load->reads, load->count, &load->opts, bufs);
	if (load->opts.mode == PINBUF_FILE_LAZY)
		return pb_lazy_ranges(load->source, load->reads, load->count, &load->opts, bufs);
	for (size_t i = 0; i < load->count; i++) {
		bufs[i] = pb_landing_new(&landing, &load->reads[i]);
		if (!bufs[i])
			return pb_errno();
	}
	return transfer(load);
}

static void drop_buffers(struct pinbuf **bufs, size_t count)
{
	struct pb_error error = { 0 };

	/* Freeing runs the user's hooks, which may set errors of their own. */
	pb_error_save(&error);
	for (size_t i = 0; i < count; i++) {
		pinbuf_unref(bufs[i]);
		bufs[i] = NULL;
	}
	pb_error_restore(&error);
}

static int load_ranges(struct pb_origin origin, const struct pinbuf_file_range *ranges,
		       size_t count, struct pinbuf **bufs, const struct pinbuf_load_opts *opts)
{
	struct load load = { 0 };
	int err = pb_check_range_list(bufs, count);

	if (err)
		return err;
	for (size_t i = 0; i < count; i++)
		bufs[i] = NULL;
	err = pb_check_range_list(ranges, count);
	if (!err)
		err = begin(&load, opts, count);
	if (err)
		return end(&load, err);

	for (size_t i = 0; i < count; i++)
		load.reads[i] = (struct pinbuf_file_read){ ranges[i].offset, ranges[i].size, NULL };
	err = open_file(&load, origin);
	if (!err && count)
		err = make_buffers(&load, bufs);
	if (err)
		drop_buffers(bufs, count);
	return end(&load, err);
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

static int copy_reads(struct load *load, const struct pinbuf_file_read *reads)
{
	for (size_t i = 0; i < load->count; i++) {
		if (reads[i].size == PINBUF_TO_END)
			return pb_fail(
				EINVAL,
				"read %zu has the size PINBUF_TO_END; give that of its memory", i);
		if (reads[i].size && !reads[i].data)
			return pb_fail(EINVAL, "read %zu goes to NULL; give it room for %zu bytes",
				       i, reads[i].size);
		load->reads[i] = reads[i];
	}
	return 0;
}

static int read_into(struct pb_origin origin, const struct pinbuf_file_read *reads, size_t count,
		     const struct pinbuf_load_opts *opts)
{
	struct load load = { 0 };
	int err = pb_check_range_list(reads, count);

	if (!err)
		err = begin(&load, opts, count);
	if (!err)
		err = pb_check_transfer(load.opts.mode, load.opts.flags, PB_READ_FLAGS);
	if (!err)
		err = copy_reads(&load, reads);
	if (!err)
		err = open_file(&load, origin);
	if (!err)
		err = transfer(&load);
	return end(&load, err);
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
