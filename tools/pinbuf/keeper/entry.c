// SPDX-License-Identifier: MIT
/* One name, and the buffer that the keeper holds under it. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include <pinbuf/share.h>

#include "entry.h"

#ifndef F_SEAL_FUTURE_WRITE
#define F_SEAL_FUTURE_WRITE 0x10
#endif

struct entry *entry_new(const struct pinbuf_keeper_message *request, uid_t owner)
{
	struct entry *entry = calloc(1, sizeof(*entry));
	struct pinbuf_keeper_message *about;

	if (!entry)
		return NULL;
	entry->gone = -1;
	about = &entry->record.about;
	about->magic = PINBUF_KEEPER_MAGIC;
	about->version = PINBUF_KEEPER_VERSION;
	about->type = PINBUF_KEEPER_ENTRY;
	about->flags = (request->flags & (PINBUF_KEEP_WRITABLE | PINBUF_KEEP_PRIVATE)) |
		       PINBUF_KEEP_FILLING;
	about->size = request->size;
	about->owner = owner;
	snprintf(about->name, sizeof(about->name), "%s", request->name);
	snprintf(about->tag, sizeof(about->tag), "%s", request->tag);
	return entry;
}

void entry_free(struct entry *entry)
{
	for (struct entry *next; entry; entry = next) {
		next = entry->next;
		if (entry->gone >= 0) {
			eventfd_write(entry->gone, 1);
			close(entry->gone);
		}
		pinbuf_unref(entry->buf);
		free(entry);
	}
}

uint64_t share_flags(const struct pinbuf_keeper_message *about)
{
	return about->flags & PINBUF_KEEP_WRITABLE ? 0 : PINBUF_SHARE_READ_ONLY;
}

int entry_fill(struct entry *entry, struct pinbuf *buf)
{
	struct pinbuf_keeper_message *about = &entry->record.about;
	struct pinbuf *whole = pinbuf_parent(buf);
	bool writable = about->flags & PINBUF_KEEP_WRITABLE;
	int fd, seals;

	entry->buf = buf;
	about->flags &= ~(uint64_t)PINBUF_KEEP_FILLING;
	about->size = pinbuf_size(buf);
	if (writable && pinbuf_is_read_only(buf))
		return -EPERM;

	/* This seals a memfd, unless it came open for reading only: then /proc can reopen it. */
	fd = pinbuf_share_fd(buf, share_flags(about), &entry->record.offset);
	if (fd < 0)
		return fd;
	seals = fcntl(fd, F_GET_SEALS);
	close(fd);
	if (!writable && seals >= 0 && !(seals & (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE)))
		return -EPERM;

	/* The keeper's own mapping must be no way in either, as through /proc/PID/mem. */
	return mprotect(pinbuf_data(whole), pinbuf_size(whole), PROT_READ) ? -errno : 0;
}

uint64_t entry_bytes(const struct entry *entry)
{
	return entry->buf ? pinbuf_size(pinbuf_parent(entry->buf)) : 0;
}
