/* SPDX-License-Identifier: MIT */
/* From any address to the live block around it. */
#ifndef PINBUF_REGISTRY_H
#define PINBUF_REGISTRY_H

#include <pinbuf/base.h>

PINBUF_BEGIN_DECLS

/**
 * enum pinbuf_kind - what holds the bytes of a buffer or block
 * @PINBUF_KIND_HEAP: a block of a heap
 * @PINBUF_KIND_REGION: a region of its own
 * @PINBUF_KIND_PAGEABLE: the system's malloc(), on request
 * @PINBUF_KIND_WRAPPED: the caller's memory
 * @PINBUF_KIND_SLICE: another buffer
 * @PINBUF_KIND_MAP: a mapping of a file
 * @PINBUF_KIND_LAZY: a range of a file, loaded on first use
 * @PINBUF_KIND_SCRATCH: a scratch pool
 * @PINBUF_KIND_PLUGGED: a plugged-in allocator
 * @PINBUF_KIND_PIN: the caller's memory, under pinbuf_pin()
 */
enum pinbuf_kind {
	PINBUF_KIND_HEAP,
	PINBUF_KIND_REGION,
	PINBUF_KIND_PAGEABLE,
	PINBUF_KIND_WRAPPED,
	PINBUF_KIND_SLICE,
	PINBUF_KIND_MAP,
	PINBUF_KIND_LAZY,
	PINBUF_KIND_SCRATCH,
	PINBUF_KIND_PLUGGED,
	PINBUF_KIND_PIN,
};

/**
 * pinbuf_kind_name() - a kind as a word
 * @kind: the kind
 *
 * Return: the end of its name in lower case, such as "heap"; "unknown" for any other value.
 */
const char *pinbuf_kind_name(enum pinbuf_kind kind);

/**
 * struct pinbuf_info - a live block
 * @struct_size: sizeof(struct pinbuf_info)
 * @base: its first byte
 * @size: the size that was asked for
 * @guarantee: what all of its bytes have now
 * @kind: what holds it; never a slice, which shares its parent's block
 * @heap: the heap that it came from, or NULL
 */
struct pinbuf_info {
	size_t struct_size;
	void *base;
	size_t size;
	enum pinbuf_guarantee guarantee;
	enum pinbuf_kind kind;
	struct pinbuf_heap *heap;
};

/**
 * pinbuf_lookup() - find the live block around an address
 * @ptr: any address; it is never read through
 * @info: receives the block, or is NULL
 *
 * This takes no lock. Where blocks nest, as with a wrapper around part of another, the inner one
 * is found. An empty block is found at its base.
 *
 * Return: 0, or -ENOENT for NULL, a freed block or a foreign pointer.
 */
int pinbuf_lookup(const void *ptr, struct pinbuf_info *info);

/**
 * typedef pinbuf_block_fn - receives one block of a walk or a report
 * @info: the block
 * @context: the caller's
 *
 * Return: 0 to go on; anything else ends the walk.
 */
typedef int (*pinbuf_block_fn)(const struct pinbuf_info *info, void *context);

/**
 * pinbuf_walk() - visit every live block
 * @visit: may allocate and free; blocks that come or go meanwhile may be missed
 * @context: for @visit
 *
 * Return: 0, or the value with which @visit ended the walk.
 */
int pinbuf_walk(pinbuf_block_fn visit, void *context);

/**
 * pinbuf_set_leak_report() - have the blocks that were never freed reported at exit
 * @report: called for each, after the program's own exit handlers; NULL for no report
 * @context: for @report
 *
 * Without a change to the program, PINBUF_LEAKS=FILE appends a line for each to FILE, which may
 * be /dev/stderr. A forked child that calls exit() reports the blocks that it inherited too.
 */
void pinbuf_set_leak_report(pinbuf_block_fn report, void *context);

PINBUF_END_DECLS

#endif
