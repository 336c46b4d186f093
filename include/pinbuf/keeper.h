/* SPDX-License-Identifier: MIT */
/*
 * Named buffers that outlive their process.
 *
 * The keeper, which "pinbuf keep" starts, holds them. A name is any 1 to 255 bytes other than NUL.
 * Each call that talks to the keeper can fail with ECONNREFUSED if none is running, EACCES if its
 * socket is closed to this user, ECONNRESET if it keeps hanging up, ETIMEDOUT, EINVAL,
 * ENAMETOOLONG, EBADMSG or EPROTONOSUPPORT. No descriptor stays open after a call.
 *
 * Unless a socket is named, a call tries this user's keeper and then the system's. What it gives to
 * a keeper that it has found so is always private. A keeper before 1.2 has no private names, and
 * serves for them only if no other user can reach it; else the error is EPROTONOSUPPORT.
 */
#ifndef PINBUF_KEEPER_H
#define PINBUF_KEEPER_H

#include <pinbuf/buffer.h>

PINBUF_BEGIN_DECLS

/* The room for a name or a tag, with its terminating NUL. */
#define PINBUF_KEEP_TEXT_SIZE 256

/**
 * enum pinbuf_keep_flags - options for the keeper's calls, and facts about a name
 * @PINBUF_KEEP_WRITABLE: when publishing or filling: all who attach may write
 * @PINBUF_KEEP_FILLING: only reported, never asked for: the bytes are not there yet
 * @PINBUF_KEEP_BEST_EFFORT: when attaching: take the memory whatever its guarantee
 * @PINBUF_KEEP_INTERRUPTIBLE: a signal handler that runs before the keeper's first answer, as during
 *                             another's filling, fails the call with EINTR
 * @PINBUF_KEEP_PRIVATE: the name is this user's alone. No other user can attach it or supply its
 *                       bytes, and each may have one of that name. Its owner finds it without this
 *                       flag too, ahead of a name that is open to all.
 * @PINBUF_KEEP_COPY_ON_WRITE: when attaching: a view as with PINBUF_RECEIVE_COPY_ON_WRITE
 */
enum pinbuf_keep_flags {
	PINBUF_KEEP_WRITABLE = 1 << 0,
	PINBUF_KEEP_FILLING = 1 << 1,
	PINBUF_KEEP_BEST_EFFORT = 1 << 2,
	PINBUF_KEEP_INTERRUPTIBLE = 1 << 3,
	PINBUF_KEEP_PRIVATE = 1 << 4,
	PINBUF_KEEP_COPY_ON_WRITE = 1 << 5,
};

/**
 * struct pinbuf_kept - what the keeper holds under a name
 * @struct_size: sizeof(struct pinbuf_kept)
 * @size: the buffer's bytes
 * @age_ns: the time since it was published, or since its filling began
 * @flags: PINBUF_KEEP_WRITABLE, PINBUF_KEEP_FILLING, PINBUF_KEEP_PRIVATE
 * @guarantee: what the memory has for as long as the keeper holds it
 * @owner: the ID of the user who published it, as the keeper sees it
 * @name: the name
 * @tag: the publisher's tag, or ""
 * @process: the ID of the process that fills or published it, as the keeper sees it; 0 if unknown
 */
struct pinbuf_kept {
	size_t struct_size;
	uint64_t size;
	uint64_t age_ns;
	uint64_t flags;
	enum pinbuf_guarantee guarantee;
	uint32_t owner;
	char name[PINBUF_KEEP_TEXT_SIZE];
	char tag[PINBUF_KEEP_TEXT_SIZE];
	uint64_t process;
};

/**
 * typedef pinbuf_kept_fn - hears of one name
 * @kept: valid during the call
 * @context: the caller's
 *
 * Return: 0 to go on; anything else ends the listing, or the wait.
 */
typedef int (*pinbuf_kept_fn)(const struct pinbuf_kept *kept, void *context);

/**
 * typedef pinbuf_keep_fill_fn - writes the bytes of a buffer that is about to be published
 * @buf: zeroed and writable. Keep no reference to it, or you can still change what others read.
 * @context: the caller's
 *
 * Return: 0, or -errno to publish nothing.
 */
typedef int (*pinbuf_keep_fill_fn)(struct pinbuf *buf, void *context);

/**
 * struct pinbuf_keep_opts - how to talk to the keeper
 * @struct_size: sizeof(struct pinbuf_keep_opts)
 * @keeper: the path of its socket; by default that of pinbuf_keeper_path(), or else the system's
 * @flags: of enum pinbuf_keep_flags
 * @timeout_ns: how long to wait for each answer, which includes another's filling; 0 is for ever
 * @tag: up to 255 bytes that say which version of the contents this is. They are stored when
 *       publishing, and must match when attaching. NULL stores "", and matches any.
 * @fill: when attaching: makes the bytes if the keeper lacks them; may be NULL
 * @size: how many bytes @fill makes
 * @context: for @fill
 * @heap: when attaching: whose hooks, limit and statistics apply; the shared default heap by default
 * @kept: filled in when publishing or attaching succeeds; may be NULL
 * @waiting: when attaching: hears who is filling the name, once that has kept the call waiting for
 *           two seconds; may be NULL. If it ends the wait, the call fails with ECANCELED.
 * @waiting_context: for @waiting
 */
struct pinbuf_keep_opts {
	size_t struct_size;
	const char *keeper;
	uint64_t flags;
	int64_t timeout_ns;
	const char *tag;
	pinbuf_keep_fill_fn fill;
	size_t size;
	void *context;
	struct pinbuf_heap *heap;
	struct pinbuf_kept *kept;
	pinbuf_kept_fn waiting;
	void *waiting_context;
};

/**
 * pinbuf_publish() - give a buffer to the keeper under a name
 * @name: a new name, or one of this user's to replace; root may replace any
 * @buf: any buffer. One from pinbuf_new_region() with PINBUF_REGION_SHAREABLE is shared, so others
 *       see the caller's later writes. A part of it is copied, as is any other buffer.
 * @opts: may be NULL
 *
 * Those who have attached the name's old buffer keep it. A memfd that is published without
 * PINBUF_KEEP_WRITABLE is sealed, as by PINBUF_SHARE_READ_ONLY.
 *
 * Return: 0; -EPERM if the name is another user's, or if @buf is to be writable and cannot be;
 * -EDQUOT at a limit of the keeper's; or an error of pinbuf_new_region(), or of pinbuf_from_fd() in
 * the keeper.
 */
int pinbuf_publish(const char *name, struct pinbuf *buf, const struct pinbuf_keep_opts *opts);

/**
 * pinbuf_attach() - map the buffer that the keeper holds under a name, without copying it
 * @name: the name
 * @opts: may be NULL
 *
 * The buffer is read-only unless its publisher allowed writing. If the name is being filled, the
 * call waits for that. With a fill function, a name that is missing, or has another tag or size, is
 * filled by one of the callers while the others wait. If that one fails or dies, another takes over.
 *
 * pinbuf_guarantee_of() tells what the buffer has without the keeper, and so for all of its life.
 * That may be less than PINBUF_REQUIRE asks for, if the keeper's guarantee meets it.
 *
 * Return: the buffer, or NULL with ENOENT if the name is missing; ESTALE if it has another tag; the
 * fill function's error; or an error of pinbuf_publish() or pinbuf_from_fd().
 */
struct pinbuf *pinbuf_attach(const char *name, const struct pinbuf_keep_opts *opts);

/**
 * pinbuf_withdraw() - have the keeper forget a name
 * @name: one of this user's; root may withdraw any, and then all of that name if they are private
 * @opts: may be NULL
 *
 * Those who have attached the buffer keep it, and its memory is freed after the last of them. If the
 * name is being filled, one of those who wait to fill it takes over.
 *
 * Return: 0, -ENOENT or -EPERM.
 */
int pinbuf_withdraw(const char *name, const struct pinbuf_keep_opts *opts);

/**
 * pinbuf_list_kept() - visit the keeper's names, in the order of strcmp()
 * @visit: called once for each; it may use the library, and the keeper
 * @context: for @visit
 * @opts: may be NULL
 *
 * Only root sees other users' private names.
 *
 * Return: 0, or what @visit returned to end the listing.
 */
int pinbuf_list_kept(pinbuf_kept_fn visit, void *context, const struct pinbuf_keep_opts *opts);

/**
 * pinbuf_keeper_path() - find where a keeper that this user starts has its socket
 * @path: receives PINBUF_KEEPER if that is set, or else "pinbuf-keeper" in the user's runtime
 *        directory, which is XDG_RUNTIME_DIR or /run/user/UID
 * @size: the room at @path; a socket's path has 107 bytes at most
 *
 * Return: 0, or -ENAMETOOLONG.
 */
int pinbuf_keeper_path(char *path, size_t size);

PINBUF_END_DECLS

#endif
