/* SPDX-License-Identifier: MIT */
/* Writing buffers to files. */
#ifndef PINBUF_SAVE_H
#define PINBUF_SAVE_H

#include <pinbuf/file.h>

PINBUF_BEGIN_DECLS

/* As an offset: at the descriptor's own position, which moves on, as with write(). */
#define PINBUF_AT_POSITION UINT64_MAX

/**
 * struct pinbuf_save_opts - how to save
 * @struct_size: sizeof(struct pinbuf_save_opts)
 * @mode: PINBUF_FILE_BUFFERED, the default, goes through the page cache; PINBUF_FILE_DIRECT goes
 *        past it, but for the partial pages at either end
 * @permissions: of a new file, before the umask; the default is 0666
 * @flags: PINBUF_FILE_MUST_BE_DIRECT, PINBUF_FILE_OVERWRITE; for a snapshot, PINBUF_FILE_PAGEABLE
 * @progress: may be NULL
 * @context: for @progress
 * @report: filled in on success; may be NULL
 * @heap: where the snapshot of pinbuf_save_async() comes from; by default a private heap for
 *        snapshots alone, which a forked child does not inherit
 */
struct pinbuf_save_opts {
	size_t struct_size;
	enum pinbuf_file_mode mode;
	unsigned int permissions;
	uint64_t flags;
	pinbuf_progress_fn progress;
	void *context;
	struct pinbuf_file_report *report;
	struct pinbuf_heap *heap;
};

/**
 * pinbuf_save() - replace a file with the bytes of some buffers, atomically
 * @path: the file; a symbolic link is followed, and stays
 * @bufs: written one after another; lazy ones stay unloaded, and may come from @path itself
 * @count: how many; 0 leaves an empty file
 * @opts: may be NULL
 *
 * The bytes go to a new file in the same directory, which takes the name once it is on the disk.
 * So a failure, a kill or a power cut leaves the old file whole. The new one gets its permissions,
 * ACL and user attributes, and its owner where that is allowed; other hard links keep the old one.
 *
 * A device, a pipe or a name such as /dev/stdout is written in place. So is a new file where the
 * filesystem cannot rename; it is removed after a failure, though not after a kill.
 *
 * Some files can be written but not replaced: a mount point, one in a directory that may not be
 * changed, on a filesystem without rename(), or on a disk without room for both. They are written
 * in place with PINBUF_FILE_OVERWRITE, and a failure may then damage them. Without that flag the
 * save fails, with a message that names it.
 *
 * It first waits for pending pinbuf_save_async() calls with the same file name. So do not call it
 * for that name from their progress callbacks.
 *
 * Return: 0; -ECANCELED; -EOPNOTSUPP if the save must be direct and cannot; -EISDIR; -EINVAL; or
 * an error of open(), write(), fsync() or rename(), such as -ENOSPC.
 */
int pinbuf_save(const char *path, struct pinbuf *const *bufs, size_t count,
		const struct pinbuf_save_opts *opts);

/**
 * pinbuf_save_async() - take a snapshot of some buffers, and pinbuf_save() it in the background
 * @path: copied; a relative one starts at the working directory of the moment
 * @bufs: copied into one new buffer before the call returns; they may then change, or be dropped
 * @count: how many
 * @opts: may be NULL; keep its context and report until the fence is signalled
 *
 * The fence succeeds once the file is on the disk under its name, and fails with any error of
 * pinbuf_save(). The snapshot is freed just before. Saves in the background run one at a time, in
 * the order of their calls. A process that exits first leaves the old file, so wait for the fence.
 *
 * Return: the fence, or NULL with EINVAL or an error of pinbuf_new().
 */
struct pinbuf_fence *pinbuf_save_async(const char *path, struct pinbuf *const *bufs, size_t count,
				       const struct pinbuf_save_opts *opts);

/**
 * pinbuf_save_fd() - write the bytes of some buffers to a descriptor
 * @fd: open for writing; it keeps its flags
 * @offset: where in the file, which leaves the position alone; or PINBUF_AT_POSITION, which pipes
 *          and O_APPEND need, and which is never direct
 * @bufs: written one after another
 * @count: how many
 * @opts: may be NULL
 *
 * This is not atomic, and neither truncates nor syncs the file. Like write(), it raises SIGPIPE.
 *
 * Return: as pinbuf_save(); -EBADF.
 */
int pinbuf_save_fd(int fd, uint64_t offset, struct pinbuf *const *bufs, size_t count,
		   const struct pinbuf_save_opts *opts);

PINBUF_END_DECLS

#endif
