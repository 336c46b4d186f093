// SPDX-License-Identifier: MIT
/* The calls that save: each finds a descriptor that suits the mode, and hands it to the writer. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/sized.h"
#include "file/failure.h"
#include "file/options.h"
#include "file/write/replace.h"
#include "file/write/writer.h"

struct save {
	struct pinbuf_save_opts opts;
	struct pinbuf *const *bufs;
	size_t count;
	char *name;
	struct pb_tally tally;
};

static int measure(struct save *save)
{
	if (save->count && !save->bufs)
		return pb_fail(EINVAL, "the list of buffers is NULL; pass an array of %zu",
			       save->count);
	for (size_t i = 0; i < save->count; i++) {
		if (!save->bufs[i])
			return pb_fail(EINVAL, "buffer %zu is NULL; leave it out", i);
		if (pb_add_overflows(save->tally.total, pinbuf_size(save->bufs[i]),
				     &save->tally.total))
			return pb_fail(EFBIG, "the buffers are larger than any file; save fewer");
	}
	return 0;
}

static int begin(struct save *save, struct pb_origin origin, const struct pinbuf_save_opts *opts)
{
	int err = pb_sized_in(&save->opts, opts, "pinbuf_save_opts");

	if (!err && save->opts.mode != PINBUF_FILE_BUFFERED &&
	    save->opts.mode != PINBUF_FILE_DIRECT)
		err = pb_fail(
			EINVAL,
			"mode %d does not suit a save; use PINBUF_FILE_BUFFERED or PINBUF_FILE_DIRECT",
			(int)save->opts.mode);
	if (!err)
		err = pb_check_flags(save->opts.mode, save->opts.flags, PINBUF_FILE_MUST_BE_DIRECT);
	if (!err && (save->opts.permissions & ~ACCESSPERMS))
		err = pb_fail(EINVAL, "the permissions are %#o; pass bits of 0777",
			      save->opts.permissions);
	if (!err)
		err = pb_tally_report(&save->tally, save->opts.report);
	if (!err)
		err = measure(save);
	if (err)
		return err;
	save->tally.progress = save->opts.progress;
	save->tally.context = save->opts.context;
	save->name = pb_origin_name(origin);
	return save->name ? 0 : pb_errno();
}

static int end(struct save *save, int err)
{
	free(save->name);
	if (!err)
		return pb_tally_report(&save->tally, save->opts.report);
	errno = -err;
	return err;
}

/* Takes over @descriptor, which is NULL if there was none to be had. */
static int write_to(struct save *save, struct pb_descriptor *descriptor, uint64_t offset)
{
	struct pb_sink sink = {
		.descriptor = descriptor,
		.name = save->name,
		.offset = offset,
		.must_be_direct = save->opts.flags & PINBUF_FILE_MUST_BE_DIRECT,
	};
	bool direct;
	int err;

	if (!descriptor)
		return pb_errno();
	direct = save->opts.mode == PINBUF_FILE_DIRECT && offset != PINBUF_AT_POSITION &&
		 pb_descriptor_set_direct(descriptor, true);
	if (sink.must_be_direct && !direct)
		err = pb_fail_not_direct(save->name);
	else
		err = pb_write_buffers(&sink, save->bufs, save->count, &save->tally);
	pb_descriptor_put(descriptor);
	return err;
}

static bool has_offsets(const struct stat *stat)
{
	return S_ISREG(stat->st_mode) || S_ISBLK(stat->st_mode);
}

static int write_replacement(struct save *save, const struct pb_replacement *replacement)
{
	bool sequential = replacement->exists && !has_offsets(&replacement->old);
	int fd = fcntl(replacement->fd, F_DUPFD_CLOEXEC, 0);

	if (fd < 0)
		return pb_fail_file(errno, "save to", save->name);
	return write_to(save, pb_descriptor_new(fd, PB_DESCRIPTOR_OWN),
			sequential ? PINBUF_AT_POSITION : 0);
}

int pinbuf_save(const char *path, struct pinbuf *const *bufs, size_t count,
		const struct pinbuf_save_opts *opts)
{
	struct save save = { .bufs = bufs, .count = count };
	struct pb_replacement replacement;
	int err = begin(&save, PB_BY_PATH(path), opts);

	if (err)
		return end(&save, err);
	err = pb_replacement_begin(&replacement, path, save.name,
				   save.opts.permissions ? save.opts.permissions : DEFFILEMODE);
	if (!err)
		err = write_replacement(&save, &replacement);
	if (!err)
		err = pb_replacement_commit(&replacement);
	pb_replacement_end(&replacement);
	return end(&save, err);
}

static int write_to_callers(struct save *save, int fd, uint64_t offset)
{
	int flags = fcntl(fd, F_GETFL);
	struct stat stat;

	if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY || fstat(fd, &stat))
		return pb_fail_file(EBADF, "write", save->name);
	if (offset == PINBUF_AT_POSITION)
		return write_to(save, pb_descriptor_new(fd, PB_DESCRIPTOR_BORROWED), offset);
	if (flags & O_APPEND)
		return pb_fail(EINVAL,
			       "%s ignores offsets, as it has O_APPEND; pass PINBUF_AT_POSITION",
			       save->name);
	if (offset > INT64_MAX || save->tally.total > INT64_MAX - offset)
		return pb_fail(EFBIG, "no file reaches past offset %" PRIu64 "; pass a smaller one",
			       offset);
	/* O_DIRECT goes on and off for the ends, which the caller's descriptor must not see. */
	if (has_offsets(&stat) && (save->opts.mode == PINBUF_FILE_DIRECT || (flags & O_DIRECT)))
		return write_to(save, pb_descriptor_reopen(fd, O_WRONLY | (flags & O_SYNC)),
				offset);
	return write_to(save, pb_descriptor_new(fd, PB_DESCRIPTOR_BORROWED), offset);
}

int pinbuf_save_fd(int fd, uint64_t offset, struct pinbuf *const *bufs, size_t count,
		   const struct pinbuf_save_opts *opts)
{
	struct save save = { .bufs = bufs, .count = count };
	int err = begin(&save, PB_BY_FD(fd), opts);

	if (!err)
		err = write_to_callers(&save, fd, offset);
	return end(&save, err);
}
