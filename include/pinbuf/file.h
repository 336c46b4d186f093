/* SPDX-License-Identifier: MIT */
/* Loading ranges of files into buffers, or into memory that the caller has. */
#ifndef PINBUF_FILE_H
#define PINBUF_FILE_H

#include <pinbuf/buffer.h>
#include <pinbuf/fence.h>

PINBUF_BEGIN_DECLS

/* As a size: from the offset to the end of the file. */
#define PINBUF_TO_END SIZE_MAX

/* The most ranges or pieces that one call takes. */
#define PINBUF_MAX_FILE_RANGES 16777216

/* The most direct reads that a thread can keep in flight, and the largest size of one: 64 MiB. */
#define PINBUF_MAX_READ_DEPTH 64
#define PINBUF_MAX_READ_SIZE 67108864

/* How far a pipe, or any other file of unknown size, is read by default: 1 GiB. */
#define PINBUF_UNSIZED_LIMIT 1073741824

/**
 * enum pinbuf_file_mode - how bytes get from a file into memory
 * @PINBUF_FILE_READ: through the page cache; the only way for pipes and files of unknown size
 * @PINBUF_FILE_DIRECT: past the page cache with O_DIRECT, several reads in flight
 * @PINBUF_FILE_MAP: a mapping of the file, with no copy; pageable without PINBUF_FILE_PIN
 * @PINBUF_FILE_LAZY: not at all until the first use
 * @PINBUF_FILE_AUTO: read, if the file fits in the page cache beside its copy; or else what is
 *                    cached comes from there, and the rest directly
 * @PINBUF_FILE_BUFFERED: PINBUF_FILE_READ, by a name that suits saving
 */
enum pinbuf_file_mode {
	PINBUF_FILE_READ,
	PINBUF_FILE_DIRECT,
	PINBUF_FILE_MAP,
	PINBUF_FILE_LAZY,
	PINBUF_FILE_AUTO,
	PINBUF_FILE_BUFFERED = PINBUF_FILE_READ,
};

/**
 * enum pinbuf_file_flags - options for loading, streaming and saving
 * @PINBUF_FILE_PAGEABLE: read into ordinary memory, whatever PINBUF_REQUIRE says. With
 *                        PINBUF_FILE_PIN: leave a map pageable if it cannot be held.
 * @PINBUF_FILE_MUST_BE_DIRECT: fail where O_DIRECT is refused, instead of going on buffered
 * @PINBUF_FILE_MAP_PRIVATE: a writable map, whose changes stay in this process
 * @PINBUF_FILE_MAP_SHARED: a writable map, whose changes reach the file
 * @PINBUF_FILE_OVERWRITE: let a save write over a file that it cannot replace by a new one
 * @PINBUF_FILE_MAY_CHANGE: go on if the file is written meanwhile, as a log is; the bytes may then
 *                          be a mixture of old and new
 * @PINBUF_FILE_PIN: with PINBUF_FILE_MAP: read the ranges into the page cache, on huge pages where
 *                   the filesystem has them, and hold them there until the last buffer goes. They
 *                   are pinned by the module, or else locked, and the heap's hooks hear of them as
 *                   read-only regions. With PINBUF_FILE_MAP_PRIVATE the map is a copy-on-write
 *                   view, which is only ever locked, and of which no hook hears.
 * @PINBUF_FILE_REPLACE_LINK: a save replaces a symbolic link, and leaves the file that it led to
 *
 * A map with neither of its two flags is read-only.
 */
enum pinbuf_file_flags {
	PINBUF_FILE_PAGEABLE = 1 << 0,
	PINBUF_FILE_MUST_BE_DIRECT = 1 << 1,
	PINBUF_FILE_MAP_PRIVATE = 1 << 2,
	PINBUF_FILE_MAP_SHARED = 1 << 3,
	PINBUF_FILE_OVERWRITE = 1 << 4,
	PINBUF_FILE_MAY_CHANGE = 1 << 5,
	PINBUF_FILE_PIN = 1 << 6,
	PINBUF_FILE_REPLACE_LINK = 1 << 8,
};

/**
 * struct pinbuf_file_range - a range of a file
 * @offset: where it starts
 * @size: its bytes, or PINBUF_TO_END
 */
struct pinbuf_file_range {
	uint64_t offset;
	size_t size;
};

/**
 * struct pinbuf_file_report - how a call moved its bytes
 * @struct_size: sizeof(struct pinbuf_file_report)
 * @direct_bytes: moved with O_DIRECT, with the padding of unaligned ends
 * @buffered_bytes: moved through the page cache, or from a pipe
 * @staged_bytes: the part of those two that was copied once more, through ordinary memory
 * @transfers: the reads or writes that it took
 *
 * A load was direct if @buffered_bytes is 0. Maps and lazy buffers report zeroes.
 */
struct pinbuf_file_report {
	size_t struct_size;
	uint64_t direct_bytes;
	uint64_t buffered_bytes;
	uint64_t staged_bytes;
	uint64_t transfers;
};

/**
 * typedef pinbuf_progress_fn - hears how far a load or a save has come
 * @done: bytes so far; it never falls, and is @total in the last call of one that succeeds
 * @total: bytes in all; PINBUF_UNLIMITED until a file of unknown size has ended
 * @context: the caller's
 *
 * It runs at the start, every few MiB, and at the end, on the thread that made the call. For work
 * in the background it may run on any worker thread, but never on two at once.
 *
 * Return: 0 to go on; anything else fails the call with ECANCELED.
 */
typedef int (*pinbuf_progress_fn)(uint64_t done, uint64_t total, void *context);

/**
 * struct pinbuf_load_opts - how to load
 * @struct_size: sizeof(struct pinbuf_load_opts)
 * @mode: the default is PINBUF_FILE_READ
 * @lazy_mode: how a lazy buffer is loaded when its time comes: read (the default), direct or map
 * @flags: of enum pinbuf_file_flags
 * @alignment: of each buffer, a power of two. A map cannot choose: its offset must suit it.
 *             Pieces and pinned ranges that do not suit it are copied.
 * @heap: where the memory comes from, or whose hooks and limit a pinned map has; the default
 *        is that of pinbuf_new()
 * @unsized_limit: how far to read a file of unknown size; the default is PINBUF_UNSIZED_LIMIT
 * @map_room: address space to set aside, so that a map can grow to this size
 * @progress: may be NULL; lazy buffers, and ranges that are mapped without a pin, do not call it
 * @context: for @progress
 * @report: filled in on success; may be NULL
 * @depth: the direct reads that each thread keeps in flight; the default is 16
 * @read_size: the bytes of a direct read, rounded up to whole pages; the default is 1 MiB
 * @cancel: a fence whose signal, with any status, ends the load with ECANCELED; may be NULL
 */
struct pinbuf_load_opts {
	size_t struct_size;
	enum pinbuf_file_mode mode;
	enum pinbuf_file_mode lazy_mode;
	uint64_t flags;
	size_t alignment;
	struct pinbuf_heap *heap;
	uint64_t unsized_limit;
	size_t map_room;
	pinbuf_progress_fn progress;
	void *context;
	struct pinbuf_file_report *report;
	size_t depth;
	size_t read_size;
	struct pinbuf_fence *cancel;
};

/**
 * pinbuf_load() - make a buffer of a range of a file
 * @path: a file or a block device; to read, also a pipe or another file of unknown size
 * @offset: where the range starts
 * @size: its bytes, or PINBUF_TO_END; may be 0
 * @opts: may be NULL
 *
 * Large reads are spread over the worker threads. In direct mode the bytes start at the same
 * place in a page as in the file, unless an alignment is asked for, so that the device writes
 * them where they stay; the buffer is then a slice of a padded one.
 *
 * Lazy buffers and maps without a pin keep the file open, with one descriptor for all of them.
 *
 * Return: the buffer, or NULL with: ERANGE for a range past the end; EIO if the file changes;
 * EFBIG past the limit for an unknown size; ESPIPE to map such a file or load it lazily; EISDIR;
 * EOPNOTSUPP if a load must be direct and cannot; EINVAL for bad options, or an alignment that a
 * map cannot have; ENODEV if a map cannot be pinned as PINBUF_REQUIRE demands; ECANCELED; an error
 * of a hook; or an error of open(), read(), mmap() or pinbuf_new().
 */
struct pinbuf *pinbuf_load(const char *path, uint64_t offset, size_t size,
			   const struct pinbuf_load_opts *opts);

/**
 * pinbuf_load_fd() - pinbuf_load() from a descriptor
 * @fd: open for reading; the caller may close it afterwards
 * @offset: from the start of the file; for a pipe, from its next byte
 * @size: the range's bytes, or PINBUF_TO_END
 * @opts: may be NULL
 *
 * The descriptor keeps its flags and its position. A pipe is read no further than the range. As
 * with pread(), a write meanwhile is no error; pinbuf_identify() can tell of one.
 * Every mode but read may open and close another descriptor of a regular file, and so end the
 * process's F_SETLK locks on it.
 *
 * Return: as pinbuf_load(); EBADF.
 */
struct pinbuf *pinbuf_load_fd(int fd, uint64_t offset, size_t size,
			      const struct pinbuf_load_opts *opts);

/**
 * pinbuf_load_ranges() - make a buffer of each of several ranges of a file
 * @path: as for pinbuf_load()
 * @ranges: in any order; they may overlap
 * @count: how many, up to PINBUF_MAX_FILE_RANGES
 * @bufs: receives a buffer for each; all NULL on failure, unless @count is refused
 * @opts: may be NULL
 *
 * The file is opened once, and neighbouring ranges share reads. Each range that is read gets
 * bytes of its own; in direct mode, those below 64 KiB are copied there, which saves the padding.
 * Mapped ranges are slices of one map, so they cost one entry of vm.max_map_count together.
 * With PINBUF_FILE_PIN, a gap of more than a huge page starts another map, and is not read.
 *
 * Return: 0; -E2BIG for too many ranges; or an error as from pinbuf_load().
 */
int pinbuf_load_ranges(const char *path, const struct pinbuf_file_range *ranges, size_t count,
		       struct pinbuf **bufs, const struct pinbuf_load_opts *opts);

/**
 * pinbuf_load_ranges_fd() - pinbuf_load_ranges() from a descriptor
 * @fd: as for pinbuf_load_fd()
 * @ranges: in any order; they may overlap
 * @count: how many
 * @bufs: receives a buffer for each
 * @opts: may be NULL
 *
 * Return: as pinbuf_load_ranges(); -EBADF.
 */
int pinbuf_load_ranges_fd(int fd, const struct pinbuf_file_range *ranges, size_t count,
			  struct pinbuf **bufs, const struct pinbuf_load_opts *opts);

/**
 * struct pinbuf_file_read - a range of a file, and where it goes
 * @offset: where it starts in the file
 * @size: its bytes; not PINBUF_TO_END
 * @data: room for them
 */
struct pinbuf_file_read {
	uint64_t offset;
	size_t size;
	void *data;
};

/**
 * pinbuf_read_into() - read ranges of a file into memory that the caller has
 * @path: as for pinbuf_load()
 * @reads: in any order; they may overlap in the file, but not in memory
 * @count: how many, up to PINBUF_MAX_FILE_RANGES
 * @opts: may be NULL; the mode is read, direct or auto; what concerns new memory is ignored
 *
 * No byte outside the ranges is written. A direct read needs no copy where the memory starts at
 * the same place in a page as the range does in the file. All ranges are checked before the first
 * is read; after a later failure, the memory holds parts of them.
 *
 * Return: 0, or an error as from pinbuf_load_ranges().
 */
int pinbuf_read_into(const char *path, const struct pinbuf_file_read *reads, size_t count,
		     const struct pinbuf_load_opts *opts);

/**
 * pinbuf_read_into_fd() - pinbuf_read_into() from a descriptor
 * @fd: as for pinbuf_load_fd()
 * @reads: the ranges, and where they go
 * @count: how many
 * @opts: may be NULL
 *
 * Return: as pinbuf_read_into(); -EBADF.
 */
int pinbuf_read_into_fd(int fd, const struct pinbuf_file_read *reads, size_t count,
			const struct pinbuf_load_opts *opts);

/**
 * struct pinbuf_piece - bytes of some file, and where they go
 * @path: the file, or NULL to read @fd. Pieces with equal paths share one opening of it.
 * @fd: as for pinbuf_load_fd(); used only if @path is NULL
 * @offset: where the first row starts
 * @size: the bytes of each row; PINBUF_TO_END for a single row that gets a new buffer
 * @rows: how many rows; 0 is taken as 1. They arrive packed, with no gap between them.
 * @pitch: from the start of one row to that of the next, in the file; at least @size
 * @alignment: of its new buffer, a power of two; the default is that of the options
 * @data: the caller's room for all its rows, or NULL for a new buffer
 */
struct pinbuf_piece {
	const char *path;
	int fd;
	uint64_t offset;
	size_t size;
	size_t rows;
	uint64_t pitch;
	size_t alignment;
	void *data;
};

/**
 * pinbuf_load_pieces() - load pieces of any number of files, such as the tensors of a model
 * @pieces: in any order; they may overlap in a file, but not in memory
 * @count: how many, up to PINBUF_MAX_FILE_RANGES
 * @bufs: receives a buffer for each piece, or NULL for one with memory of the caller's; all NULL
 *        on failure. It may be NULL itself if every piece has such memory.
 * @opts: may be NULL; the mode is read, direct, auto or map
 *
 * Every file and piece is checked before any buffer is made. Then the worker threads make the
 * memory and read into it, with at most 64 descriptors open. Each buffer is a block of its own, so
 * keeping one does not keep the others.
 *
 * In map mode the pieces are slices of maps instead, which keep no descriptor and read their file
 * in huge pages. A piece that is empty, has gaps or memory of its own, or whose offset lacks its
 * alignment, is still copied: see pinbuf_is_mapped(). PINBUF_FILE_MAP_SHARED is refused.
 *
 * Return: 0; -EIO if a file changes meanwhile; or an error as from pinbuf_load_ranges().
 */
int pinbuf_load_pieces(const struct pinbuf_piece *pieces, size_t count, struct pinbuf **bufs,
		       const struct pinbuf_load_opts *opts);

/**
 * pinbuf_load_pieces_async() - pinbuf_load_pieces() in the background, in the order of the list
 * @pieces: copied, with their paths; a descriptor may be closed once the call has returned
 * @count: how many
 * @bufs: as for pinbuf_load_pieces(). Each is set just before its fence succeeds.
 * @fences: receives a fence for each piece, with a reference for the caller; all NULL on failure
 * @opts: may be NULL; the mode is read, direct or auto
 *
 * The files and pieces are checked before it returns. The fences are signalled in order, so the
 * last one stands for the whole load. Until then, keep @bufs, the memory of the pieces, and the
 * heap, context and report of @opts. To end the load early, signal the cancel fence of @opts.
 *
 * After an error, the fences that are still pending fail with it, once nothing is being read any
 * more. Their buffers stay NULL; those that arrived before remain the caller's.
 *
 * Return: 0 if the load has started; -ESPIPE for a file of unknown size; or an error as from
 * pinbuf_load_pieces().
 */
int pinbuf_load_pieces_async(const struct pinbuf_piece *pieces, size_t count, struct pinbuf **bufs,
			     struct pinbuf_fence **fences, const struct pinbuf_load_opts *opts);

/**
 * pinbuf_fetch() - load a lazy buffer now, as pinbuf_data() would
 * @buf: any buffer; others have nothing to load
 *
 * A slice that is loaded before its parent reads only its own range, into bytes of its own. One
 * that is loaded after it shares the parent's. Threads that ask at once share one load. The bytes
 * lie in a buffer of another kind, which is what pinbuf_lookup() and pinbuf_owner() find.
 *
 * Return: 0, or an error as from pinbuf_load(), after which the call can be tried again.
 */
int pinbuf_fetch(struct pinbuf *buf);

/**
 * pinbuf_is_loaded() - tell whether a buffer's bytes have an address yet
 * @buf: the buffer
 *
 * Return: false for NULL and for a lazy buffer before its first use.
 */
bool pinbuf_is_loaded(const struct pinbuf *buf);

/**
 * pinbuf_file_offset() - where a map or a lazy buffer starts in its file
 * @buf: such a buffer, or a slice of one; it is not loaded
 * @offset: receives the offset
 *
 * Return: 0, or -EINVAL for any other buffer.
 */
int pinbuf_file_offset(const struct pinbuf *buf, uint64_t *offset);

/**
 * struct pinbuf_file_id - three numbers that tell files apart, on one machine until it restarts
 * @struct_size: sizeof(struct pinbuf_file_id)
 * @file: the same for each opening of one file, whatever has been written to it. Inode numbers do
 *        not last on FUSE and SMB, so there it follows the file's path.
 * @version: changes with the file's size or modification time, and not when it is renamed, linked,
 *           removed or given another mode. Loads by path compare this.
 * @key: names the bytes, for a cache that processes share: it differs whenever they may. For an
 *       image with fixed times it differs between mounts.
 */
struct pinbuf_file_id {
	size_t struct_size;
	uint64_t file;
	uint64_t version;
	uint64_t key;
};

/**
 * pinbuf_identify() - tell which file a descriptor is open on, and in which version
 * @fd: any descriptor
 * @id: receives the numbers
 *
 * What is read between two calls that give the same version is of that version. A path that is
 * opened again has the same bytes if both the file and the version are the same.
 *
 * Return: 0, or an error of statx().
 */
int pinbuf_identify(int fd, struct pinbuf_file_id *id);

PINBUF_END_DECLS

#endif
