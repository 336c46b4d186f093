/* SPDX-License-Identifier: MIT */
/* Process-wide settings. Each starts from an environment variable, which its call overrides. */
#ifndef PINBUF_SETTINGS_H
#define PINBUF_SETTINGS_H

#include <pinbuf/base.h>

PINBUF_BEGIN_DECLS

/**
 * enum pinbuf_backend - where memory comes from
 * @PINBUF_BACKEND_AUTO: the device if it opens, else the fallback; or io_uring in place of
 *	the fallback while PINBUF_PINNED is required
 * @PINBUF_BACKEND_DEVICE: /dev/pinbuf, which gives PINBUF_PINNED
 * @PINBUF_BACKEND_FALLBACK: mlock(), which gives PINBUF_LOCKED
 * @PINBUF_BACKEND_URING: io_uring's fixed buffers, which give PINBUF_PINNED without the module
 */
enum pinbuf_backend {
	PINBUF_BACKEND_AUTO,
	PINBUF_BACKEND_DEVICE,
	PINBUF_BACKEND_FALLBACK,
	PINBUF_BACKEND_URING,
};

/**
 * pinbuf_set_backend() - choose the back end of the regions made from now on
 * @backend: overrides PINBUF_BACKEND=auto|device|uring|fallback; the default is auto
 *
 * Return: 0, or -EINVAL.
 */
int pinbuf_set_backend(enum pinbuf_backend backend);

/**
 * pinbuf_set_require() - set the weakest guarantee that an allocation may get
 * @least: overrides PINBUF_REQUIRE=pinned|locked|none; the default is locked
 *
 * An allocation that cannot have @least fails. With PINBUF_PAGEABLE it still gets the best there
 * is. Live blocks keep what they have.
 *
 * Return: 0, or -EINVAL.
 */
int pinbuf_set_require(enum pinbuf_guarantee least);

/**
 * pinbuf_set_limit() - cap the bytes that all heaps and regions of the process hold
 * @bytes: overrides PINBUF_LIMIT; the default is PINBUF_UNLIMITED
 *
 * A limit below what is held frees nothing; it stops growth.
 */
void pinbuf_set_limit(uint64_t bytes);

/**
 * pinbuf_set_idle_limit() - bound the empty regions that each heap keeps for reuse
 * @bytes: overrides PINBUF_IDLE_LIMIT
 *
 * By default a heap keeps 256 MiB, or as much as it has in use if that is more. The bound is
 * applied whenever a region empties.
 */
void pinbuf_set_idle_limit(uint64_t bytes);

/**
 * pinbuf_set_scratch_limit() - bound the bytes in all scratch pools together
 * @bytes: overrides PINBUF_SCRATCH_LIMIT; the default is 4 GiB
 *
 * Pools stop growing at the limit, and the blocks that do not fit come from the heap.
 */
void pinbuf_set_scratch_limit(uint64_t bytes);

/**
 * struct pinbuf_settings - the settings in force
 * @struct_size: sizeof(struct pinbuf_settings)
 * @backend: as chosen, so possibly PINBUF_BACKEND_AUTO
 * @require: see pinbuf_set_require()
 * @limit: see pinbuf_set_limit()
 * @idle_limit: see pinbuf_set_idle_limit()
 * @scratch_limit: see pinbuf_set_scratch_limit()
 */
struct pinbuf_settings {
	size_t struct_size;
	enum pinbuf_backend backend;
	enum pinbuf_guarantee require;
	uint64_t limit;
	uint64_t idle_limit;
	uint64_t scratch_limit;
};

/**
 * pinbuf_get_settings() - read the settings in force
 * @settings: receives them
 *
 * Return: 0; -EINVAL if a variable holds a bad value, which fails allocations in the same way.
 */
int pinbuf_get_settings(struct pinbuf_settings *settings);

PINBUF_END_DECLS

#endif
