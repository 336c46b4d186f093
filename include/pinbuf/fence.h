/* SPDX-License-Identifier: MIT */
/* Fences: the end of some work, and how it went. */
#ifndef PINBUF_FENCE_H
#define PINBUF_FENCE_H

#include <pinbuf/base.h>

PINBUF_BEGIN_DECLS

/* A time-out that never comes. */
#define PINBUF_FOREVER (-1)

struct pinbuf_fence;

/**
 * pinbuf_fence_new() - make a pending fence for work of the caller's, such as a GPU transfer
 *
 * The caller ends it with pinbuf_fence_signal(), so it must keep a reference until then. A fence
 * that loses its last reference while pending counts as cancelled.
 *
 * Return: the fence, with one reference; or NULL with ENOMEM.
 */
struct pinbuf_fence *pinbuf_fence_new(void);

/**
 * pinbuf_fence_signal() - say that the work behind a fence has ended
 * @fence: from pinbuf_fence_new()
 * @status: 0, or -errno. -EINPROGRESS and -ETIMEDOUT arrive as -EIO, so that those two always
 *          mean "still pending".
 *
 * What was waiting for the fence, such as the release of a buffer, happens inside this call. It is
 * not async-signal-safe.
 *
 * Return: 0; -EALREADY if it was signalled before; -EPERM if the library's own work is behind it;
 * -EINVAL.
 */
int pinbuf_fence_signal(struct pinbuf_fence *fence, int status);

/**
 * pinbuf_fence_poll() - see how a fence stands, without waiting
 * @fence: the fence
 *
 * In a forked child, work that the library had pending at the fork has failed with -ECANCELED.
 *
 * Return: 0 if the work succeeded; -EINPROGRESS while it is pending; otherwise its error, with
 * its message in pinbuf_last_error().
 */
int pinbuf_fence_poll(struct pinbuf_fence *fence);

/**
 * pinbuf_fence_wait() - wait for a fence
 * @fence: the fence
 * @timeout_ns: the most nanoseconds to wait, or PINBUF_FOREVER
 *
 * Any number of threads may wait. Signals do not end the wait.
 *
 * Return: as pinbuf_fence_poll(), but -ETIMEDOUT if the fence is still pending.
 */
int pinbuf_fence_wait(struct pinbuf_fence *fence, int64_t timeout_ns);

/**
 * pinbuf_fence_fd() - get a descriptor for poll() or epoll
 * @fence: the fence
 *
 * It becomes readable when the fence is signalled, and stays so. The fence owns it: do not close
 * it, and stop watching it before the last pinbuf_fence_unref().
 *
 * Return: the descriptor, the same each time; or -errno, such as -EMFILE.
 */
int pinbuf_fence_fd(struct pinbuf_fence *fence);

/**
 * pinbuf_fence_keep() - keep a buffer alive until a fence is signalled
 * @fence: the fence, such as one that stands for a GPU event
 * @buf: the buffer, whose references the caller may then drop
 *
 * Return: 0, -EINVAL or -ENOMEM.
 */
int pinbuf_fence_keep(struct pinbuf_fence *fence, struct pinbuf *buf);

/**
 * pinbuf_fence_keep_block() - put off a block's reuse until a fence is signalled
 * @fence: the fence
 * @ptr: any byte of a live block, which the caller may then free
 *
 * Where blocks overlap, as a wrapper may with a heap's block, all those around @ptr are kept.
 *
 * Return: 0; -ENOENT if the memory is not the library's; -EINVAL or -ENOMEM.
 */
int pinbuf_fence_keep_block(struct pinbuf_fence *fence, const void *ptr);

/**
 * pinbuf_fence_ref() - take a reference to a fence
 * @fence: may be NULL
 *
 * Return: @fence.
 */
struct pinbuf_fence *pinbuf_fence_ref(struct pinbuf_fence *fence);

/**
 * pinbuf_fence_unref() - drop a reference to a fence; the library's work behind it goes on
 * @fence: may be NULL
 */
void pinbuf_fence_unref(struct pinbuf_fence *fence);

PINBUF_END_DECLS

#endif
