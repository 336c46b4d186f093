/* SPDX-License-Identifier: MIT */
/* The queue of pending saves, which later saves, loads and exit() wait for. */
#ifndef PB_FILE_PENDING_H
#define PB_FILE_PENDING_H

#include <sys/stat.h>

#include "base/list.h"
#include "file/entry.h"

/* It starts a block from malloc(), which the queue frees. */
struct pb_pending {
	void (*run)(struct pb_pending *save); /* again, if it calls exit() */
	struct pb_entry entry; /* what it replaces */
	/* The rest is the queue's. */
	struct pb_list link;
	uint64_t number;
	struct stat directory, file; /* zeroes for one that is not there */
};

/* Waits for a place in the queue, which one of the next two calls uses up. 0 or -ENOMEM. */
int pb_pending_reserve(void);
void pb_pending_add(struct pb_pending *save);
void pb_pending_unreserve(void);

/* Sets save->entry to where @path will lead after the saves before it. 0 or -errno. */
int pb_pending_aim(struct pb_pending *save, const char *path, bool follow_links);

/* From then on, what the program has lent to a save may be gone. */
bool pb_exit_has_begun(void);

#endif
