/* SPDX-License-Identifier: MIT */
/* Writing buffers to files. */
#ifndef PINBUF_SAVE_H
#define PINBUF_SAVE_H

#include <pinbuf/file.h>

PINBUF_BEGIN_DECLS

/* As an offset: at the descriptor's own position, which moves on, as with write(). */
#define PINBUF_AT_POSITION UINT64_MAX

/**
 * typedef pinbuf_save_fill_fn - writes the bytes of a part that has no buffer, such as a GPU's
 * @index: the part's place in the list of buffers
 * @buf: where they go: room that serves one part after another, or the part's place in a snapshot
 * @context: the caller's
 *
 * It runs on the thread that made the call, and again if the save has to start over in place.
 *
 * Return: 0 to go on; anything else fails the call with ECANCELED.
 */
typedef int (*pinbuf_save_fill_fn)(size_t index, struct pinbuf *buf, void *context);

/**
 * struct pinbuf_save_opts - how to save
 * @struct_size: sizeof(struct pinbuf_save_opts)
 * @mode: PINBUF_FILE_BUFFERED, the default, goes through the page cache; PINBUF_FILE_DIRECT goes
 *        past it, but for the partial pages at either end
 * @permissions: of a new file, before the umask; the default is 0666
 * @flags: PINBUF_FILE_MUST_BE_DIRECT, PINBUF_FILE_OVERWRITE, PINBUF_FILE_REPLACE_LINK; for a
 *         snapshot, PINBUF_FILE_PAGEABLE
 * @progress: may be NULL
 * @context: for @progress and @fill
 * @report: filled in on success; may be NULL
 * @heap: where the snapshot of pinbuf_save_async() comes from; by default a private heap for
 *        snapshots alone, which a forked child does not inherit
 * @fill: makes each part whose buffer is NULL; may be NULL
 * @sizes: with @fill: one for each buffer, of which only those of such parts are read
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
	pinbuf_save_fill_fn fill;
	const size_t *sizes;
};

/**
 * pinbuf_save() - replace a file with the bytes of some buffers, atomically
 * @path: the file; a symbolic link is followed, and stays, unless PINBUF_FILE_REPLACE_LINK is set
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
 * It first calls pinbuf_wait_for_saves(), so the last save of a file has the last word.
 *
 * Return: 0; -ECANCELED; -EOPNOTSUPP if the save must be direct and cannot; -EISDIR; -EINVAL; or
 * an error of open(), write(), fsync() or rename(), such as -ENOSPC.
 */
int pinbuf_save(const char *path, struct pinbuf *const *bufs, size_t count,
		const struct pinbuf_save_opts *opts);

/**
 * pinbuf_save_async() - take a snapshot of some buffers, and pinbuf_save() it in the background
 * @path: its directory is found now, whatever becomes of links and the working directory
 * @bufs: copied into one new buffer before the call returns; they may then change, or be dropped
 * @count: how many
 * @opts: may be NULL; keep its context and report until the fence is signalled
 *
 * The fence succeeds once the file is on the disk under its name, and fails with any error of
 * pinbuf_save(). The snapshot is freed just before. Saves in the background run one at a time, in
 * the order of their calls. While two are pending, the call waits before it takes its snapshot.
 *
 * exit() finishes the pending saves, but calls no callback and writes no report any more. Only the
 * fence tells of a failure.
 *
 * Return: the fence, or NULL with EINVAL or an error of pinbuf_new().
 */
struct pinbuf_fence *pinbuf_save_async(const char *path, struct pinbuf *const *bufs, size_t count,
				       const struct pinbuf_save_opts *opts);

/**
 * pinbuf_wait_for_saves() - wait for this process's pending saves of a file, however they named it
 * @path: the file; or a directory, for the files in it; or NULL, for every file
 *
 * Each call that loads or saves by path does this first. Call it before you reach the file by other
 * means. In the progress callback of a pending save it returns at once.
 */
void pinbuf_wait_for_saves(const char *path);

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
