/* SPDX-License-Identifier: MIT */
/* Entries in systemd's descriptor store, from which a restarted keeper gets them back. */
#ifndef TOOLS_PINBUF_KEEPER_STORE_H
#define TOOLS_PINBUF_KEEPER_STORE_H

#include "entry.h"
#include "systemd.h"

/*
 * Stores a filled entry, and its region unless @is_stored knows that by its name. Without systemd
 * it does nothing. Returns 0 or -errno; either way, the record says which names may be in use.
 */
int store_add(struct record *record, struct pinbuf *buf, bool (*is_stored)(const char *name));

void store_remove(const char *name);

/* The entry whose record is @passed[@index]; NULL if that is no record, or after a warning. */
struct entry *store_read(const struct passed *passed, size_t count, size_t index);

#endif
