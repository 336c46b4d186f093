/* SPDX-License-Identifier: MIT */
/* Buffers across processes: over a Unix socket, or by descriptor. */
#ifndef PINBUF_SHARE_H
#define PINBUF_SHARE_H

#include <pinbuf/buffer.h>

PINBUF_BEGIN_DECLS

/**
 * enum pinbuf_share_flags - what the other process gets
 * @PINBUF_SHARE_READ_ONLY: it cannot write. Without the module this seals the region for good:
 *                          mappings that exist keep their rights, and all later ones only read.
 */
enum pinbuf_share_flags {
	PINBUF_SHARE_READ_ONLY = 1 << 0,
};

/**
 * struct pinbuf_send_opts - how to send a buffer
 * @struct_size: sizeof(struct pinbuf_send_opts)
 * @flags: of enum pinbuf_share_flags
 * @tag: any number, which the receiver gets with the buffer
 */
struct pinbuf_send_opts {
	size_t struct_size;
	uint64_t flags;
	uint64_t tag;
};

/**
 * enum pinbuf_receive_flags - options for receiving, besides those of a region
 * @PINBUF_RECEIVE_BEST_EFFORT: lock a memfd if that is possible, but take it whatever guarantee is
 *                              required. This suits memory that another process keeps locked.
 * @PINBUF_RECEIVE_COPY_ON_WRITE: a writable view, in which a page that is written becomes this
 *                                process's own. It is pageable, belongs to no heap and is never
 *                                registered, as a device would go on reading the old page. Of a
 *                                region of a module before 1.2, it is a whole copy.
 */
enum pinbuf_receive_flags {
	PINBUF_RECEIVE_BEST_EFFORT = 1 << 16,
	PINBUF_RECEIVE_COPY_ON_WRITE = 1 << 17,
};

/**
 * struct pinbuf_receive_opts - how to take in another process's region
 * @struct_size: sizeof(struct pinbuf_receive_opts)
 * @heap: whose hooks, limit and statistics apply; the shared default heap by default
 * @flags: PINBUF_REGION_NO_INHERIT; PINBUF_REGION_SHAREABLE, to be able to send it on;
 *         PINBUF_REGION_RING, to map it twice as its sender did; and those of enum
 *         pinbuf_receive_flags
 * @max_size: refuse a region of more bytes than this; the default is the largest, 512 GiB
 */
struct pinbuf_receive_opts {
	size_t struct_size;
	struct pinbuf_heap *heap;
	uint64_t flags;
	uint64_t max_size;
};

/**
 * pinbuf_send() - send a buffer over a Unix socket, without copying its bytes
 * @socket: connected, of any type
 * @buf: from pinbuf_new_region() with PINBUF_REGION_SHAREABLE, or a slice of such a buffer
 * @opts: may be NULL
 *
 * The receiver can reach the whole region, even if @buf is a slice. The message keeps the region
 * alive, so @buf may be dropped at once. A read-only buffer is always sent read-only.
 *
 * Return: 0; -EINVAL if @buf is not shareable; -EPERM if its region is sealed and
 * PINBUF_SHARE_READ_ONLY is not set; -ENOTSOCK for anything but a Unix socket; or the error of
 * sendmsg(), such as -EAGAIN, -EINTR or -EPIPE, with nothing sent and no SIGPIPE.
 */
int pinbuf_send(int socket, struct pinbuf *buf, const struct pinbuf_send_opts *opts);

/**
 * pinbuf_receive() - receive a buffer from pinbuf_send()
 * @socket: a Unix socket; the call blocks if that does
 * @tag: receives the sender's tag; may be NULL
 * @opts: may be NULL
 *
 * The size, the rights and the guarantee of the region are found from its descriptor, whatever the
 * message says. Ask pinbuf_is_read_only() before writing. Buffers received from one region share a
 * mapping while any of them lives, so hooks see the region once.
 *
 * Return: the buffer, or NULL. With EAGAIN or EINTR nothing was read; EPIPE says that the peer has
 * closed. A message is used up by EBADMSG if it is malformed, EPROTONOSUPPORT if it is of a later
 * format, EMFILE, and the errors of pinbuf_from_fd().
 */
struct pinbuf *pinbuf_receive(int socket, uint64_t *tag, const struct pinbuf_receive_opts *opts);

/**
 * pinbuf_share_fd() - get a descriptor of a buffer's region, to pass on by other means
 * @buf: as for pinbuf_send()
 * @flags: of enum pinbuf_share_flags
 * @offset: receives where @buf starts in the region; may be NULL
 *
 * Return: a new descriptor, which the caller closes; -EINVAL or -EPERM as pinbuf_send(); -EMFILE.
 */
int pinbuf_share_fd(struct pinbuf *buf, uint64_t flags, uint64_t *offset);

/**
 * pinbuf_from_fd() - make a buffer of part of the region behind a descriptor
 * @fd: a region of the module's, or a memfd without holes whose size is sealed; it stays open
 * @offset: where the buffer starts in the region
 * @size: the buffer's bytes
 * @opts: may be NULL
 *
 * This works whichever back end is chosen, and needs no access to /dev/pinbuf. A memfd, which is
 * what a sender without the module has, is locked, and counts against this process's "ulimit -l".
 *
 * Return: the buffer, or NULL with EBADF if @fd is no such descriptor; ERANGE if the part does not
 * lie within the region; EFBIG past max_size; ENOMEM at a limit; ENODEV if a memfd cannot be
 * pinned as required; EINVAL; or the error of a hook.
 */
struct pinbuf *pinbuf_from_fd(int fd, uint64_t offset, size_t size,
			      const struct pinbuf_receive_opts *opts);

PINBUF_END_DECLS

#endif
