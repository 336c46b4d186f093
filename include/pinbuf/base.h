/* SPDX-License-Identifier: MIT */
/* Guarantees, errors, sizes and the version. */
#ifndef PINBUF_BASE_H
#define PINBUF_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* clang-format off */
#ifdef __cplusplus
#define PINBUF_BEGIN_DECLS extern "C" { _Pragma("GCC visibility push(default)")
#define PINBUF_END_DECLS _Pragma("GCC visibility pop") }
#else
#define PINBUF_BEGIN_DECLS _Pragma("GCC visibility push(default)")
#define PINBUF_END_DECLS _Pragma("GCC visibility pop")
#endif
/* clang-format on */

PINBUF_BEGIN_DECLS

#define PINBUF_VERSION "1.2.0"

/* No limit, wherever one is set or reported. */
#define PINBUF_UNLIMITED UINT64_MAX

struct pinbuf;
struct pinbuf_heap;

/**
 * enum pinbuf_guarantee - what the kernel promises about some memory, weakest first
 * @PINBUF_PAGEABLE: it may be swapped out and moved
 * @PINBUF_LOCKED: it is never swapped out, but compaction may move it
 * @PINBUF_PINNED: it is never swapped out and never moved
 */
enum pinbuf_guarantee {
	PINBUF_PAGEABLE,
	PINBUF_LOCKED,
	PINBUF_PINNED,
};

/**
 * pinbuf_guarantee_name() - a guarantee as a word
 * @guarantee: the guarantee
 *
 * Return: "pageable", "locked" or "pinned"; "unknown" for any other value.
 */
const char *pinbuf_guarantee_name(enum pinbuf_guarantee guarantee);

/**
 * pinbuf_last_error() - why this thread's last failed call failed
 *
 * The text is one line with the cause and the remedy. Control characters in paths and other
 * quoted text are escaped, so it is safe to print. A call that succeeds may change it too.
 *
 * Return: the text, valid until this thread's next pinbuf call; "" if nothing has failed.
 */
const char *pinbuf_last_error(void);

/**
 * pinbuf_parse_size() - read a size as people type it
 * @text: such as "4096", "0x1000", "4k", "4 KiB", "8Gi" or "1.5g"; "unlimited", "infinity" or "-1"
 * @what: the name of the setting or option, for the error text; may be NULL
 * @size: receives the bytes, or PINBUF_UNLIMITED
 *
 * The units k, m, g, t, p and e are powers of 1024 in either case, alone or with "b", "i" or "ib".
 * A fraction needs a unit, and is rounded down to whole bytes. The locale plays no part.
 *
 * Return: 0; -EINVAL if @text is no size; -ERANGE if it needs more than 64 bits.
 */
int pinbuf_parse_size(const char *text, const char *what, uint64_t *size);

/**
 * pinbuf_version() - the version of the library that is running
 *
 * Return: a string in the form of PINBUF_VERSION.
 */
const char *pinbuf_version(void);

PINBUF_END_DECLS

#endif
