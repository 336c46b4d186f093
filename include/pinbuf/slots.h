/* SPDX-License-Identifier: MIT */
/*
 * Slot pools: one region of equal slots, which processes acquire, hand over and release.
 *
 * A slot is free, or it belongs to one handle, whose process's threads may all use it. A forked
 * child can use the handles that it inherits, and starts with no slots. But it can read
 * those that its parent held at the fork, so once released they stay out of use until the child and
 * all its descendants have ended, called exec or let go of the pool's memory.
 */
#ifndef PINBUF_SLOTS_H
#define PINBUF_SLOTS_H

#include <pinbuf/fence.h>
#include <pinbuf/share.h>

PINBUF_BEGIN_DECLS

struct pinbuf_slots;

/**
 * pinbuf_slots_new() - make a pool of zeroed slots
 * @slot_size: the bytes of each, not 0
 * @count: how many, from 1 to 16,777,216
 * @opts: as for pinbuf_new_region(), but the region is always shareable, and the alignment is that
 *        of every slot: by default 64 bytes, or a page for slots of a page or more. May be NULL.
 *
 * Return: a handle, or NULL as pinbuf_new_region().
 */
struct pinbuf_slots *pinbuf_slots_new(size_t slot_size, size_t count,
				      const struct pinbuf_region_opts *opts);

/**
 * pinbuf_slots_fd() - get a descriptor from which another process can open a pool
 * @pool: the pool
 *
 * Return: a new descriptor, which the caller closes; or an error as pinbuf_share_fd().
 */
int pinbuf_slots_fd(struct pinbuf_slots *pool);

/**
 * pinbuf_slots_open() - get a handle of the pool behind a descriptor
 * @fd: from pinbuf_slots_fd(); it stays open
 * @opts: may be NULL
 *
 * Return: a new handle, or NULL with EBADMSG if the region holds no pool; EPROTONOSUPPORT if the
 * pool is of a later format; EACCES if @fd is read-only; or as pinbuf_from_fd().
 */
struct pinbuf_slots *pinbuf_slots_open(int fd, const struct pinbuf_receive_opts *opts);

/**
 * pinbuf_slots_send() - send a pool over a Unix socket
 * @socket: connected, of any type
 * @pool: the pool
 *
 * Return: as pinbuf_send().
 */
int pinbuf_slots_send(int socket, struct pinbuf_slots *pool);

/**
 * pinbuf_slots_receive() - receive a pool from pinbuf_slots_send()
 * @socket: a Unix socket
 * @opts: may be NULL
 *
 * Return: a new handle, or NULL as pinbuf_receive() and pinbuf_slots_open().
 */
struct pinbuf_slots *pinbuf_slots_receive(int socket, const struct pinbuf_receive_opts *opts);

/**
 * pinbuf_slots_close() - free a handle, and release the slots that it holds
 * @pool: may be NULL; no other thread may be using it
 *
 * Its offers pass to the handle that made the pool, so their tickets stay good while that is open.
 * The memory goes with the last handle, descriptor or buffer in any process.
 */
void pinbuf_slots_close(struct pinbuf_slots *pool);

/**
 * pinbuf_slots_acquire() - take a free slot
 * @pool: the pool
 * @timeout_ns: the most nanoseconds to wait: 0 not to, or PINBUF_FOREVER
 *
 * While none is free, this takes back the slots of processes that have died, as
 * pinbuf_slots_recover() does. A slot keeps the bytes of its last use. Signals do not end the wait.
 *
 * Return: the slot's number; -ETIMEDOUT; -EFAULT in a child that did not inherit the region;
 * -EBADF if the program has closed the library's descriptor; -EMFILE; -EINVAL.
 */
int pinbuf_slots_acquire(struct pinbuf_slots *pool, int64_t timeout_ns);

/**
 * pinbuf_slots_release() - make a slot free
 * @pool: the handle that holds it
 * @slot: its number
 *
 * Return: 0; -EPERM if this handle does not hold it, or has offered it; -EINVAL.
 */
int pinbuf_slots_release(struct pinbuf_slots *pool, int slot);

/**
 * pinbuf_slots_offer() - give up a slot to whoever claims it
 * @pool: the handle that holds it
 * @slot: its number
 *
 * Pass the ticket on by any means, and leave the slot's bytes alone from now on. If this process
 * ends without pinbuf_slots_close(), the ticket is good only until the slot is recovered.
 *
 * Return: a ticket, which is positive; or an error as pinbuf_slots_release().
 */
int64_t pinbuf_slots_offer(struct pinbuf_slots *pool, int slot);

/**
 * pinbuf_slots_claim() - take a slot that was offered
 * @pool: any handle of the pool; the one that made the offer can take it back this way
 * @ticket: from pinbuf_slots_offer(); it works once
 *
 * The caller sees all that was written to the slot before the offer.
 *
 * Return: the slot's number; -ESTALE if the ticket has been used, or its slot recovered; -EINVAL
 * if it is no ticket; or as pinbuf_slots_acquire().
 */
int pinbuf_slots_claim(struct pinbuf_slots *pool, int64_t ticket);

/**
 * pinbuf_slots_recover() - free the slots and offers of processes that have died or called exec
 * @pool: the pool
 *
 * Return: how many slots came back; or an error as pinbuf_slots_acquire().
 */
int pinbuf_slots_recover(struct pinbuf_slots *pool);

/**
 * pinbuf_slots_data() - a slot's bytes, whoever holds it
 * @pool: the pool
 * @slot: its number
 *
 * Return: the first byte, valid until the handle is closed; or NULL with EINVAL or EFAULT.
 */
void *pinbuf_slots_data(struct pinbuf_slots *pool, int slot);

/**
 * pinbuf_slots_buffer() - all slots as one buffer, in which slot N starts at N times the stride
 * @pool: the pool
 *
 * A reference or a slice keeps the memory mapped after the handle is closed. It holds no slot.
 *
 * Return: the buffer, with no new reference; or NULL with EINVAL or EFAULT.
 */
struct pinbuf *pinbuf_slots_buffer(struct pinbuf_slots *pool);

/**
 * struct pinbuf_slots_info - a pool, and what its slots were doing a moment ago
 * @struct_size: sizeof(struct pinbuf_slots_info)
 * @id: a random number that is the same for all handles of one pool
 * @slot_size: the bytes of a slot
 * @stride: the bytes from one slot's start to the next one's
 * @count: all slots
 * @free: those that are free
 * @offered: those that wait to be claimed
 * @held: those that this handle holds
 */
struct pinbuf_slots_info {
	size_t struct_size;
	uint64_t id;
	size_t slot_size;
	size_t stride;
	size_t count;
	size_t free;
	size_t offered;
	size_t held;
};

/**
 * pinbuf_get_slots_info() - describe a pool
 * @pool: the pool
 * @info: receives the description
 *
 * Return: 0; -EINVAL; -EFAULT in a child that did not inherit the region.
 */
int pinbuf_get_slots_info(struct pinbuf_slots *pool, struct pinbuf_slots_info *info);

PINBUF_END_DECLS

#endif
