/* SPDX-License-Identifier: MIT */
/* The process-wide settings, from their calls or else from the environment. */
#ifndef PB_BASE_SETTINGS_H
#define PB_BASE_SETTINGS_H

#include <pinbuf/gpu.h>
#include <pinbuf/settings.h>

/* Fails, naming the variable and its text, while any of them holds a bad value. */
int pb_settings(struct pinbuf_settings *settings);

/* Sets *@bytes to the idle limit. False if that is only the default. */
bool pb_idle_limit(uint64_t *bytes);

/* The chosen number of workers, or PINBUF_THREADS_AUTO. It is 0 while PINBUF_THREADS is bad. */
int pb_thread_setting(void);
void pb_choose_threads(int count);
/* Fails, naming the text, while PINBUF_THREADS or PINBUF_THREAD_CPUS is bad. */
int pb_check_threads(void);

/* Sets *@gpu to the driver that PINBUF_REGISTER names. False if it names none. */
bool pb_gpu_setting(enum pinbuf_gpu *gpu);

/* False under PINBUF_ROOM_CHECK=off. */
bool pb_checks_room(void);

/* The others do this on first need. It may allocate, so call it before taking a lock. */
void pb_read_environment(void);

/* The part of pinbuf_set_require() that comes before the heaps are looked at. */
int pb_choose_require(enum pinbuf_guarantee least);

/* The value of an environment variable; NULL if it is unset or blank, or in a setuid program. */
const char *pb_getenv(const char *name);

#endif
