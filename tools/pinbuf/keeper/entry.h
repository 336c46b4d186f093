/* SPDX-License-Identifier: MIT */
/* One name, and the buffer that the keeper holds under it. */
#ifndef TOOLS_PINBUF_KEEPER_ENTRY_H
#define TOOLS_PINBUF_KEEPER_ENTRY_H

#include <sys/types.h>

#include <pinbuf/keeper_protocol.h>

#define STORE_NAME_SIZE 40

/* What a restart must not lose. A later release of the keeper reads it, so it grows at its end. */
struct record {
	uint64_t since_ns; /* of CLOCK_BOOTTIME; no two entries have the same */
	uint64_t offset; /* of the buffer in its region */
	struct pinbuf_keeper_message about;
	char own_name[STORE_NAME_SIZE]; /* in the descriptor store */
	char region_name[STORE_NAME_SIZE];
};

struct entry {
	struct record record;
	struct pinbuf *buf; /* NULL while the name is being filled */
	int gone; /* until then: an eventfd that is set when the entry goes; else -1 */
	struct entry *next; /* among those that have left the table together */
};

/* An entry without a buffer for what @request names, or NULL with errno. */
struct entry *entry_new(const struct pinbuf_keeper_message *request, uid_t owner);
/* Frees the next ones too. Giving a large region back is slow, so hold no lock. */
void entry_free(struct entry *entry);

/* Takes over @buf, and makes it read-only unless the entry is writable. Returns 0 or -errno. */
int entry_fill(struct entry *entry, struct pinbuf *buf);

/* What counts against the limit: the whole region, and nothing for a size only announced. */
uint64_t entry_bytes(const struct entry *entry);

/* The flags with which attachers get the buffer. */
uint64_t share_flags(const struct pinbuf_keeper_message *about);

#endif
