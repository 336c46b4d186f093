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
 * Workers start on first need, and end after 0.1 s without work. They block every signal but
 * those of their own faults, and follow the NUMA memory policy of the thread that they work for.
 * A large job runs on the caller and on up to @count workers; by default, on one thread for each
 * of their CPUs, within a container's CPU quota. With none, background work is done by the call
 * that asks for it.
 *
 * Return: 0, or -EINVAL if @count is neither PINBUF_THREADS_AUTO nor 0 to PINBUF_MAX_THREADS.
 */
int pinbuf_set_threads(int count);

/**
 * pinbuf_set_thread_cpus() - name the CPUs of the worker threads
 * @list: such as "0-3,8"; overrides PINBUF_THREAD_CPUS; NULL for the default
 *
 * By default workers have the CPU affinity of the process's first thread. That is too narrow
 * where this thread is bound to one core, as OpenMP does under OMP_PROC_BIND. Workers never run
 * outside the process's cpuset, so name only CPUs within it. Under a seccomp filter, workers are
 * placed only if CPUs are named.
 *
 * Return: 0, or -EINVAL if @list is no such list.
 */
int pinbuf_set_thread_cpus(const char *list);

/**
 * pinbuf_get_threads() - read the number of worker threads that may start
 * @count: receives it; never PINBUF_THREADS_AUTO
 *
 * Return: 0; -EINVAL if @count is NULL, or if PINBUF_THREADS or PINBUF_THREAD_CPUS is bad.
 */
int pinbuf_get_threads(int *count);

PINBUF_END_DECLS

#endif
