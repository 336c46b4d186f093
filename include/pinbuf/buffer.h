/* SPDX-License-Identifier: MIT */
/* Buffers: counted, sliceable bytes, whatever holds them. */
#ifndef PINBUF_BUFFER_H
#define PINBUF_BUFFER_H

#include <pinbuf/region.h>
#include <pinbuf/registry.h>

PINBUF_BEGIN_DECLS

/**
 * enum pinbuf_flags - options for a new buffer
 * @PINBUF_NEW_ZEROED: clear its bytes
 * @PINBUF_NEW_PAGEABLE: use ordinary memory, whatever PINBUF_REQUIRE says
 */
enum pinbuf_flags {
	PINBUF_NEW_ZEROED = 1 << 0,
	PINBUF_NEW_PAGEABLE = 1 << 1,
};

/**
 * struct pinbuf_opts - how to make a buffer
 * @struct_size: sizeof(struct pinbuf_opts)
 * @alignment: a power of two; the default is 64, or a page for whole pages
 * @heap: where it comes from; the default is the shared default heap
 * @flags: of enum pinbuf_flags
 */
struct pinbuf_opts {
	size_t struct_size;
	size_t alignment;
	struct pinbuf_heap *heap;
	uint64_t flags;
};

/**
 * pinbuf_new() - make a buffer with one reference
 * @size: its bytes, which are not cleared; may be 0
 * @opts: may be NULL
 *
 * By default a forked child sees the same bytes, as with MAP_SHARED.
 *
 * Return: the buffer, or NULL as pinbuf_aligned_alloc().
 */
struct pinbuf *pinbuf_new(size_t size, const struct pinbuf_opts *opts);

/**
 * pinbuf_new_copy() - make a buffer with a copy of some bytes
 * @data: the bytes
 * @size: how many
 * @opts: may be NULL
 *
 * Return: as pinbuf_new().
 */
struct pinbuf *pinbuf_new_copy(const void *data, size_t size, const struct pinbuf_opts *opts);

/**
 * struct pinbuf_region_opts - how to make a region of its own
 * @struct_size: sizeof(struct pinbuf_region_opts)
 * @name: for "pinbuf list"; cut to 31 bytes
 * @memory: shared or private; the default is shared
 * @flags: of enum pinbuf_region_flags
 * @node: the NUMA node, with one of the node flags
 * @alignment: a power of two; the default is a page, or 2 MiB from that size on
 * @heap: whose hooks, limit and statistics apply; the default heap of @memory by default
 */
struct pinbuf_region_opts {
	size_t struct_size;
	const char *name;
	enum pinbuf_memory memory;
	unsigned int flags;
	uint64_t node;
	size_t alignment;
	struct pinbuf_heap *heap;
};

/**
 * pinbuf_new_region() - make a zeroed buffer that has a region to itself
 * @size: its bytes, not 0
 * @opts: may be NULL
 *
 * The region comes straight from the kernel, and goes back with the last reference.
 *
 * Return: the buffer, or NULL as pinbuf_new(); EOPNOTSUPP for a placement that cannot be had.
 */
struct pinbuf *pinbuf_new_region(size_t size, const struct pinbuf_region_opts *opts);

/**
 * typedef pinbuf_release_fn - gives wrapped memory back to its owner
 * @data: as given to pinbuf_wrap()
 * @size: as given to pinbuf_wrap()
 * @context: as given to pinbuf_wrap()
 */
typedef void (*pinbuf_release_fn)(void *data, size_t size, void *context);

/**
 * pinbuf_wrap() - make a buffer of the caller's memory, without copying or pinning it
 * @data: the bytes
 * @size: how many
 * @release: called once, after the last reference, but not if this call fails; may be NULL
 * @context: for @release
 *
 * Return: the buffer, or NULL with EINVAL or ENOMEM.
 */
struct pinbuf *pinbuf_wrap(void *data, size_t size, pinbuf_release_fn release, void *context);

/**
 * pinbuf_slice() - make a buffer of part of another, which it keeps alive
 * @buf: the parent
 * @offset: where the slice starts in it
 * @size: the slice's bytes
 *
 * Return: the slice, or NULL with EINVAL if it does not lie within @buf, or ENOMEM.
 */
struct pinbuf *pinbuf_slice(struct pinbuf *buf, size_t offset, size_t size);

/**
 * pinbuf_owner() - find the buffer that owns an address
 * @ptr: any address; it is never read through
 *
 * Return: a new reference to the buffer, never to a slice of it; or NULL with ENOENT.
 */
struct pinbuf *pinbuf_owner(const void *ptr);

/**
 * pinbuf_ref() - take a reference
 * @buf: may be NULL
 *
 * Return: @buf.
 */
struct pinbuf *pinbuf_ref(struct pinbuf *buf);

/**
 * pinbuf_unref() - drop a reference; the last one frees the buffer
 * @buf: may be NULL
 */
void pinbuf_unref(struct pinbuf *buf);

/**
 * pinbuf_data() - a buffer's bytes; a lazy buffer is loaded first
 * @buf: the buffer
 *
 * Return: the first byte; NULL with errno if @buf is NULL or loading fails.
 */
void *pinbuf_data(struct pinbuf *buf);

/**
 * pinbuf_size() - a buffer's length
 * @buf: the buffer
 *
 * Return: its bytes; 0 for NULL.
 */
size_t pinbuf_size(const struct pinbuf *buf);

/**
 * pinbuf_guarantee_of() - the guarantee that all of a buffer's bytes have now
 * @buf: the buffer
 *
 * Return: the guarantee; PINBUF_PAGEABLE for NULL and for a lazy buffer that is not loaded.
 */
enum pinbuf_guarantee pinbuf_guarantee_of(const struct pinbuf *buf);

/**
 * pinbuf_kind_of() - what holds a buffer's bytes
 * @buf: the buffer, not NULL
 *
 * Return: the kind.
 */
enum pinbuf_kind pinbuf_kind_of(const struct pinbuf *buf);

/**
 * pinbuf_is_read_only() - tell whether writing to a buffer's bytes would fault
 * @buf: the buffer, not NULL
 *
 * Return: true for a read-only map, a buffer that was received read-only, and their slices.
 */
bool pinbuf_is_read_only(const struct pinbuf *buf);

/**
 * pinbuf_parent() - the buffer that a slice was cut from
 * @buf: the buffer
 *
 * Return: the parent, with no new reference; NULL if there is none.
 */
struct pinbuf *pinbuf_parent(const struct pinbuf *buf);

/**
 * pinbuf_offset() - where a slice starts in its parent
 * @buf: the buffer
 *
 * Return: the offset; 0 if there is no parent.
 */
size_t pinbuf_offset(const struct pinbuf *buf);

PINBUF_END_DECLS

#endif
