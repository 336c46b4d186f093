/* SPDX-License-Identifier: MIT */
/* The means of holding pages: mlock(), io_uring, and anchors for what a descriptor would hold. */
#ifndef PB_REGION_HOLD_H
#define PB_REGION_HOLD_H

#include "region/backing.h"

/* mlock() and munlock() as system calls, since sanitizers turn the functions into no-ops. */
int pb_mlock(const void *start, size_t size);
int pb_mlock_on_fault(const void *start, size_t size);
void pb_munlock(const void *start, size_t size);

/* Whether RLIMIT_MEMLOCK lets this process lock @size more bytes. */
bool pb_may_mlock(size_t size);

/*
 * Some kernels, such as 6.12, leave a large page of a file or memfd on their lists for reclaim if
 * its range was locked before the page was mapped. Every process would then take it for room.
 * So this maps the pages of a range that is about to be locked.
 */
void pb_prepare_mlock(void *start, size_t size);

/* Sets the error for a refused mlock(), and returns it. */
int pb_mlock_fail(size_t size);

/* Locks the pages of a backing that has been added. */
int pb_backing_mlock(struct pb_backing *backing);
/* Unlocks those of its pages that nothing else has locked. Needs the backing lock. */
void pb_backing_munlock(struct pb_backing *backing);

/* 0 if this process may use io_uring. The error says that @need wanted it, and offers @other. */
int pb_uring_check(const char *need, const char *other);

/* Pins whole, writable pages that are locked already, and sets backing->uring. */
int pb_uring_pin(struct pb_backing *backing, void *start, size_t size);
/* Undoes that, if it was done. */
void pb_uring_unpin(struct pb_backing *backing);

/*
 * The kernel lets the pages go a little later, and gives no notice. Sleeps for a moment if some may
 * still be on their way back, and else returns false. *@deadline starts as 0.
 */
bool pb_uring_await(int64_t *deadline);

/* One inaccessible page that keeps @fd's file open, but not in a forked child. Closes @fd. */
void *pb_anchor(int fd);
/* Accepts NULL. */
void pb_anchor_drop(void *anchor);

/*
 * An anchor whose name in /proc/PID/maps tells "pinbuf list" where some of our memory is.
 * @kind is "private", "pin" or "uring". Returns NULL if there can be none, which is no error.
 */
void *pb_label(const char *kind, uintptr_t start, size_t size, const char *name);

#endif
