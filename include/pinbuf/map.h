/* SPDX-License-Identifier: MIT */
/* Buffers that map a file. But for resizing, each call takes slices and lazy maps too. */
#ifndef PINBUF_MAP_H
#define PINBUF_MAP_H

#include <pinbuf/file.h>

PINBUF_BEGIN_DECLS

/**
 * pinbuf_is_mapped() - tell whether a buffer's bytes are a mapping of a file
 * @buf: the buffer
 *
 * Return: true for a map, a lazy map that is loaded, and their slices.
 */
bool pinbuf_is_mapped(const struct pinbuf *buf);

/**
 * struct pinbuf_map_info - the pages behind a mapped buffer
 * @struct_size: sizeof(struct pinbuf_map_info)
 * @base: the start of the page that holds the buffer's first byte
 * @size: from there to the end of the page that holds its last
 * @file_offset: where @base is in the file; see pinbuf_file_offset() for the buffer itself
 * @flags: PINBUF_FILE_MAP_PRIVATE, PINBUF_FILE_MAP_SHARED, or 0 if it is read-only
 */
struct pinbuf_map_info {
	size_t struct_size;
	void *base;
	size_t size;
	uint64_t file_offset;
	uint64_t flags;
};

/**
 * pinbuf_get_map_info() - describe the pages behind a mapped buffer
 * @buf: the buffer
 * @info: receives the description
 *
 * Return: 0, or -EINVAL if @buf is not mapped.
 */
int pinbuf_get_map_info(const struct pinbuf *buf, struct pinbuf_map_info *info);

/**
 * pinbuf_map_resize() - grow or shrink a map, which keeps its address
 * @buf: a map from pinbuf_load() without PINBUF_FILE_PIN, not a slice
 * @size: its new size, or PINBUF_TO_END of the file as it is now
 *
 * Growth needs the addresses after the map, which are seldom free unless map_room in
 * struct pinbuf_load_opts set them aside. The file is never resized. A locked map stays locked.
 *
 * Return: 0, or with the map as it was: -ENOMEM if the addresses are taken, or at the limit on
 * locked memory; -ERANGE past the end of the file; -EBUSY to shrink it while a slice, a copy or
 * anyone else has a reference; -EINVAL.
 */
int pinbuf_map_resize(struct pinbuf *buf, size_t size);

/**
 * pinbuf_map_lock() - read a mapped buffer's pages in and keep them, which gives PINBUF_LOCKED
 * @buf: the buffer; a second call for it does nothing
 *
 * A page that several buffers have locked stays so until the last of them is unlocked or freed.
 * This counts against "ulimit -l", with or without the module. It copies no page of a private map.
 *
 * Return: 0; -ENOMEM at that limit, or without room; -EIO if the file has shrunk; -EINVAL if
 * @buf is not a map; or as pinbuf_fetch().
 */
int pinbuf_map_lock(struct pinbuf *buf);

/**
 * pinbuf_map_unlock() - undo pinbuf_map_lock(), if it was called for this buffer
 * @buf: the buffer
 *
 * Return: 0, or -EINVAL if @buf is not mapped.
 */
int pinbuf_map_unlock(struct pinbuf *buf);

/**
 * pinbuf_map_sync() - write the changes in a shared map to the disk, and wait for that
 * @buf: the buffer; other maps have nothing to write
 *
 * Return: 0; -EINVAL if @buf is not mapped; or an error of msync().
 */
int pinbuf_map_sync(struct pinbuf *buf);

/**
 * pinbuf_prefetch() - start reading a range of a map or a lazy buffer into the page cache
 * @buf: any buffer; the others have their bytes already
 * @offset: where the range starts in @buf
 * @size: its bytes, or PINBUF_TO_END
 *
 * This does not wait for the bytes, and a lazy buffer stays unloaded.
 *
 * Return: 0, or -EINVAL if the range does not lie within @buf.
 */
int pinbuf_prefetch(struct pinbuf *buf, size_t offset, size_t size);

/**
 * pinbuf_evict() - say that a range of a buffer is not needed, so that its pages can leave memory
 * @buf: any buffer; only pageable ones have pages to give
 * @offset: where the range starts in @buf
 * @size: its bytes, or PINBUF_TO_END
 *
 * Only whole pages inside the range go, and the bytes read back the same. Locked pages stay. What
 * is in no file, such as the changes in a private map, can only go to swap.
 *
 * Return: 0, or -EINVAL if the range does not lie within @buf.
 */
int pinbuf_evict(struct pinbuf *buf, size_t offset, size_t size);

PINBUF_END_DECLS

#endif
