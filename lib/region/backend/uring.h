/* SPDX-License-Identifier: MIT */
/* Pinning without the module: the pages of an io_uring's fixed buffer do not move. */
#ifndef PB_REGION_URING_H
#define PB_REGION_URING_H

#include "region/backing.h"

/* 0 if this process may use io_uring. The error says that @need wanted it, and offers @other. */
int pb_uring_check(const char *need, const char *other);

/* Pins whole, writable pages that are locked already, and sets backing->uring. */
int pb_uring_pin(struct pb_backing *backing, void *start, size_t size);
/* Undoes that, if it was done. */
void pb_uring_unpin(struct pb_backing *backing);

/*
 * The kernel lets the pages go a little later, and gives no notice. Sleeps for a moment if some may
 * still be on their way back, and else returns false.
 */
bool pb_uring_await(void);

#endif
