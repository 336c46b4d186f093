// SPDX-License-Identifier: MIT
/*
 * Making the library's fork handlers the innermost ones. Other libraries' handlers may allocate,
 * or wait for a thread that does, so they must never run while our locks are held. The order is
 * that of registration, and other libraries start before a preloaded one.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stddef.h>

#include "bypass.h"
#include "driver.h"
#include "marks.h"
#include "report.h"

#define MAX_HANDLERS 64

/* Written only by the library's constructors. */
static struct {
	void (*prepare)(void);
	void (*parent)(void);
	void (*child)(void);
} handlers[MAX_HANDLERS];
static size_t handler_count;

/* What glibc's pthread_atfork() calls. */
__attribute__((visibility("default"))) int __register_atfork(void (*prepare)(void),
							     void (*parent)(void),
							     void (*child)(void), void *owner);
static __typeof__(__register_atfork) *system_register;

__typeof__(pthread_atfork) __wrap_pthread_atfork;

static void before_fork(void)
{
	bypass_depth++;
	for (size_t i = handler_count; i--;)
		if (handlers[i].prepare)
			handlers[i].prepare();
}

static void in_parent(void)
{
	for (size_t i = 0; i < handler_count; i++)
		if (handlers[i].parent)
			handlers[i].parent();
	bypass_depth--;
}

static void in_child(void)
{
	for (size_t i = 0; i < handler_count; i++)
		if (handlers[i].child)
			handlers[i].child();
	plug_holes_in_child();
	report_reset();
	forget_driver_in_child();
	bypass_depth--;
}

static void register_ours(void)
{
	system_register = dlsym(RTLD_NEXT, "__register_atfork");
	if (!system_register || system_register(before_fork, in_parent, in_child, NULL))
		report_and_abort("cannot register fork handlers; this needs glibc");
}

static void take_first_place(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, register_ours);
}

int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void), void *owner)
{
	take_first_place();
	return system_register(prepare, parent, child, owner);
}

int __wrap_pthread_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void))
{
	take_first_place();
	if (handler_count == MAX_HANDLERS)
		report_and_abort("the library has too many fork handlers");
	handlers[handler_count].prepare = prepare;
	handlers[handler_count].parent = parent;
	handlers[handler_count].child = child;
	handler_count++;
	return 0;
}
