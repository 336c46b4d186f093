/* SPDX-License-Identifier: MIT */
/* The worker threads behind large loads, large copies and queues. */
#ifndef PINBUF_THREADS_H
#define PINBUF_THREADS_H

#include <pinbuf/base.h>

PINBUF_BEGIN_DECLS

/* The most worker threads that can be asked for. */
#define PINBUF_MAX_THREADS 256
/* Lets the CPU affinity decide the number of worker threads. */
#define PINBUF_THREADS_AUTO (-1)

/**
 * pinbuf_set_threads() - set the number of worker threads
 * @count: overrides PINBUF_THREADS=auto|NUMBER; 0 for none; the default is PINBUF_THREADS_AUTO
 *
 * Workers start on first need, sleep when idle, block every signal but those of their own faults,
 * and follow the CPU affinity of the process's first thread. A large job runs on the caller and
 * on up to @count workers; by default, on one thread for each allowed CPU, and on 8 at most. With
 * none, background work is done by the call that asks for it. Surplus workers end once idle.
 *
 * Return: 0, or -EINVAL if @count is neither PINBUF_THREADS_AUTO nor 0 to PINBUF_MAX_THREADS.
 */
int pinbuf_set_threads(int count);

/**
 * pinbuf_get_threads() - read the number of worker threads that may start
 * @count: receives it; never PINBUF_THREADS_AUTO
 *
 * Return: 0; -EINVAL if @count is NULL, or if PINBUF_THREADS holds a bad value.
 */
int pinbuf_get_threads(int *count);

PINBUF_END_DECLS

#endif
