/* SPDX-License-Identifier: MIT */
/* Putting a buffer's bytes at an address of the caller's. */
#ifndef PINBUF_PLACE_H
#define PINBUF_PLACE_H

#include <pinbuf/file.h>

PINBUF_BEGIN_DECLS

/**
 * enum pinbuf_placing - how bytes get to their target
 * @PINBUF_PLACE_COPY: they are copied; a lazy buffer reads them there, and stays unloaded
 * @PINBUF_PLACE_MAP: a lazy buffer that is not loaded maps its file there; others are copied
 */
enum pinbuf_placing {
	PINBUF_PLACE_COPY,
	PINBUF_PLACE_MAP,
};

/**
 * pinbuf_place() - write a buffer's bytes into the caller's memory
 * @buf: the buffer
 * @target: the memory, which is writable; page-aligned to map a lazy buffer
 * @target_size: its bytes
 * @offset: where in it the bytes go
 * @how: by copying or by mapping
 *
 * Mapping replaces the pages that the bytes fill wholly with a private, writable mapping of the
 * file, and reads the rest, so no other byte changes. Those pages stay the caller's to unmap, and
 * outlive @buf; they no longer belong to whatever was mapped there. Use memory from mmap().
 *
 * Return: 0; -EINVAL if the bytes do not fit; or an error as from pinbuf_fetch(). To map a lazy
 * buffer, also -EFAULT if @target is not page-aligned or not mapped, or @offset is not accepted;
 * and -EBUSY, with nothing written, if the pages are pinned, locked or a map of the library's.
 */
int pinbuf_place(struct pinbuf *buf, void *target, size_t target_size, size_t offset,
		 enum pinbuf_placing how);

/**
 * pinbuf_place_accepts() - tell whether pinbuf_place() takes an offset
 * @buf: the buffer
 * @offset: in the target
 * @how: as for pinbuf_place()
 *
 * A lazy buffer is mapped only to the place in a page at which it starts in its file. Everything
 * else takes any offset.
 *
 * Return: true if it does.
 */
bool pinbuf_place_accepts(const struct pinbuf *buf, size_t offset, enum pinbuf_placing how);

/**
 * pinbuf_place_next() - find the nearest offset that pinbuf_place() takes
 * @buf: the buffer
 * @offset: the least that will do
 * @how: as for pinbuf_place()
 *
 * Return: the first such offset from @offset on; SIZE_MAX if there is none.
 */
size_t pinbuf_place_next(const struct pinbuf *buf, size_t offset, enum pinbuf_placing how);

PINBUF_END_DECLS

#endif
