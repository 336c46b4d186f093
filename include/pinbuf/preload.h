/* SPDX-License-Identifier: MIT */
/*
 * Controlling the interception of malloc().
 *
 * These calls are in libpinbuf-preload. Link it with -lpinbuf-preload, which intercepts without
 * "pinbuf run", or find them with dlsym(RTLD_DEFAULT). They do not set pinbuf_last_error().
 */
#ifndef PINBUF_PRELOAD_H
#define PINBUF_PRELOAD_H

#include <pinbuf/base.h>

PINBUF_BEGIN_DECLS

/**
 * pinbuf_preload_set_enabled() - switch interception on or off, for all threads
 * @enabled: overrides PINBUF_PRELOAD=on|off; the default is on
 *
 * Blocks may be freed and resized whatever the switch and the range were when they were made.
 *
 * Return: whether it was on before.
 */
bool pinbuf_preload_set_enabled(bool enabled);

/**
 * pinbuf_preload_get_enabled() - tell whether interception is on
 *
 * Return: true if it is.
 */
bool pinbuf_preload_get_enabled(void);

/**
 * pinbuf_preload_set_range() - choose the sizes that get pinned memory
 * @low: the least size
 * @high: the greatest size, or PINBUF_UNLIMITED
 *
 * This overrides PINBUF_PRELOAD_RANGE=LOW:HIGH. The default is 2 MiB and up.
 *
 * Return: 0, or -EINVAL if @low is above @high.
 */
int pinbuf_preload_set_range(uint64_t low, uint64_t high);

/**
 * pinbuf_preload_get_range() - read the sizes that get pinned memory
 * @low: receives the least; may be NULL
 * @high: receives the greatest; may be NULL
 */
void pinbuf_preload_get_range(uint64_t *low, uint64_t *high);

PINBUF_END_DECLS

#endif
