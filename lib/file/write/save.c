// SPDX-License-Identifier: MIT
/* The calls that save: each finds a descriptor that suits the mode, and hands it to the writer. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/sized.h"
#include "file/failure.h"
#include "file/load/lazy.h"
#include "file/options.h"
#include "file/write/replace.h"
#include "file/write/save.h"
#include "file/write/writer.h"

#define SAVE_FLAGS                                                                   \
	(PINBUF_FILE_MUST_BE_DIRECT | PINBUF_FILE_OVERWRITE | PINBUF_FILE_PAGEABLE | \
	 PINBUF_FILE_REPLACE_LINK)

struct save {
	struct pinbuf_save_opts opts;
	struct pb_parts parts;
	const char *name;
	struct pb_tally tally;
};

static int measure(struct pb_parts *parts)
{
	if (parts->count && !parts->bufs)
		return pb_fail(EINVAL, "the list of buffers is NULL; pass an array of %zu",
			       parts->count);
	for (size_t i = 0; i < parts->count; i++) {
		if (!parts->bufs[i] && !(parts->opts->fill && parts->opts->sizes))
			return pb_fail(EINVAL,
				       "buffer %zu is NULL; leave it out, or set fill and sizes",
				       i);
		if (pb_add_overflows(parts->total, pb_part_size(parts, i), &parts->total) ||
		    parts->total > INT64_MAX)
			return pb_fail(EFBIG, "the buffers are larger than any file; save fewer");
	}
	return 0;
}

int pb_check_save(struct pinbuf_save_opts *ours, const struct pinbuf_save_opts *theirs,
		  struct pb_parts *parts)
{
	int err = pb_sized_in(ours, theirs, "pinbuf_save_opts");

	if (err)
		return err;
	if (ours->mode != PINBUF_FILE_BUFFERED && ours->mode != PINBUF_FILE_DIRECT)
		return pb_fail(
			EINVAL,
			"mode %d does not suit a save; use PINBUF_FILE_BUFFERED or PINBUF_FILE_DIRECT",
			(int)ours->mode);
	if (ours->permissions & ~ACCESSPERMS)
		return pb_fail(EINVAL, "the permissions are %#o; pass bits of 0777",
			       ours->permissions);
	err = pb_check_flags(ours->mode, ours->flags, SAVE_FLAGS);
	if (!err)
		err = pb_tally_report(&(struct pb_tally){ 0 }, ours->report);
	parts->opts = ours;
	return err ? err : measure(parts);
}

static int begin(struct save *save, const struct pinbuf_save_opts *opts)
{
	int err = pb_check_save(&save->opts, opts, &save->parts);

	save->tally.total = save->parts.total;
	save->tally.progress = save->opts.progress;
	save->tally.context = save->opts.context;
	return err;
}

static int end(struct save *save, int err)
{
	if (!err)
		return pb_tally_report(&save->tally, save->opts.report);
	errno = -err;
	return err;
}

static int write_to(struct save *save, struct pb_descriptor *descriptor, uint64_t offset)
{
	struct pb_sink sink = {
		.descriptor = descriptor,
		.name = save->name,
		.offset = offset,
		.must_be_direct = save->opts.flags & PINBUF_FILE_MUST_BE_DIRECT,
	};
	bool direct = save->opts.mode == PINBUF_FILE_DIRECT && offset != PINBUF_AT_POSITION &&
		      pb_descriptor_set_direct(descriptor, true);

	if (sink.must_be_direct && !direct)
		return pb_fail_not_direct(save->name);
	return pb_write_parts(&sink, &save->parts, &save->tally);
}

static bool has_offsets(const struct stat *stat)
{
	return S_ISREG(stat->st_mode) || S_ISBLK(stat->st_mode);
}

static int write_and_commit(struct save *save, struct pb_replacement *replacement)
{
	struct pb_descriptor descriptor = { .fd = replacement->fd, .tenure = PB_DESCRIPTOR_OWN };
	/* Some filesystems in user space take a regular file only from its start to its end. */
	bool sequential = (replacement->exists && !has_offsets(&replacement->old)) ||
			  (lseek(descriptor.fd, 0, SEEK_CUR) < 0 && errno == ESPIPE);
	int err = write_to(save, &descriptor, sequential ? PINBUF_AT_POSITION : 0);

	return err ? err : pb_replacement_commit(replacement);
}

static int write_in_place(struct save *save, struct pb_replacement *replacement)
{
	for (size_t i = 0; S_ISREG(replacement->old.st_mode) && i < save->parts.count; i++) {
		struct pinbuf *buf = save->parts.bufs[i];
		const struct pb_file *source = buf ? pb_file_behind(buf) : NULL;

		if (source && pb_file_is(source, &replacement->old))
			return pb_fail(
				EINVAL,
				"overwriting %s would destroy buffer %zu, which maps it or has not read it yet; load it in read mode",
				save->name, i);
	}
	return pb_replacement_open_in_place(replacement) ?: write_and_commit(save, replacement);
}

/* After a draft has failed with @err: whether it would have fitted in the old file's place. */
static bool lacked_old_room(struct save *save, const struct pb_replacement *replacement, int err)
{
	uint64_t missing = save->tally.total - pb_load(&save->tally.done);

	return (err == -ENOSPC || err == -EDQUOT) && missing &&
	       missing <= (uint64_t)replacement->old.st_blocks * 512;
}

static int write_file(struct save *save, struct pb_replacement *replacement)
{
	int err;

	if (replacement->in_place)
		return write_in_place(save, replacement);
	err = pb_replacement_open_draft(replacement) ?: write_and_commit(save, replacement);
	if (replacement->is_link ||
	    (!replacement->refused && !lacked_old_room(save, replacement, err)))
		return err;
	if (!replacement->exists || (save->opts.flags & PINBUF_FILE_OVERWRITE))
		return write_in_place(save, replacement);
	return pb_fail(
		-err,
		"cannot replace %s by a new file: %m; %spass PINBUF_FILE_OVERWRITE to write over it, at the risk that a failure damages it",
		save->name, replacement->refused ? "" : "free some space, or ");
}

int pb_save(const char *path, const char *name, struct pinbuf *const *bufs, size_t count,
	    const struct pinbuf_save_opts *opts)
{
	struct save save = { .parts = { .bufs = bufs, .count = count }, .name = name };
	struct pb_replacement replacement;
	int err = begin(&save, opts);

	if (err)
		return end(&save, err);
	err = pb_replacement_begin(&replacement, path, name, &save.opts);
	if (!err)
		err = write_file(&save, &replacement);
	pb_replacement_end(&replacement);
	return end(&save, err);
}

int pinbuf_save(const char *path, struct pinbuf *const *bufs, size_t count,
		const struct pinbuf_save_opts *opts)
{
	char *name = pb_origin_name(PB_BY_PATH(path));
	int err;

	if (!name)
		return pb_errno();
	pinbuf_wait_for_saves(path);
	err = pb_save(path, name, bufs, count, opts);
	free(name);
	return err;
}

/* Takes over @descriptor, which is NULL if there was none to be had. */
static int write_and_put(struct save *save, struct pb_descriptor *descriptor, uint64_t offset)
{
	int err = descriptor ? write_to(save, descriptor, offset) : pb_errno();

	pb_descriptor_put(descriptor);
	return err;
}

static int write_to_callers(struct save *save, int fd, uint64_t offset)
{
	int flags = fcntl(fd, F_GETFL);
	struct stat stat;

	if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY || fstat(fd, &stat))
		return pb_fail_file(EBADF, "write", save->name);
	if (offset == PINBUF_AT_POSITION)
		return write_and_put(save, pb_descriptor_new(fd, PB_DESCRIPTOR_BORROWED), offset);
	if (flags & O_APPEND)
		return pb_fail(EINVAL,
			       "%s ignores offsets, as it has O_APPEND; pass PINBUF_AT_POSITION",
			       save->name);
	if (offset > INT64_MAX || save->tally.total > INT64_MAX - offset)
		return pb_fail(EFBIG, "no file reaches past offset %" PRIu64 "; pass a smaller one",
			       offset);
	/* O_DIRECT goes on and off for the ends, which the caller's descriptor must not see. */
	if (has_offsets(&stat) && (save->opts.mode == PINBUF_FILE_DIRECT || (flags & O_DIRECT)))
		return write_and_put(save, pb_descriptor_reopen(fd, O_WRONLY | (flags & O_SYNC)),
				     offset);
	return write_and_put(save, pb_descriptor_new(fd, PB_DESCRIPTOR_BORROWED), offset);
}

int pinbuf_save_fd(int fd, uint64_t offset, struct pinbuf *const *bufs, size_t count,
		   const struct pinbuf_save_opts *opts)
{
	char *name = pb_origin_name(PB_BY_FD(fd));
	struct save save = { .parts = { .bufs = bufs, .count = count }, .name = name };
	int err = name ? begin(&save, opts) : pb_errno();

	if (!err)
		err = write_to_callers(&save, fd, offset);
	free(name);
	return end(&save, err);
}
