/* SPDX-License-Identifier: GPL-2.0 */
/* What the machine offers a test, found without the library's help. */
#ifndef SELFTESTS_COMMON_MACHINE_H
#define SELFTESTS_COMMON_MACHINE_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include <pinbuf/base.h>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define TEST_SANITIZED true
#else
#define TEST_SANITIZED false
#endif

#define TEST_NOBODY 65534

/* Whether this user can open /dev/pinbuf. */
bool test_has_device(void);

/* Whether the library should be using it, given PINBUF_BACKEND. */
bool test_uses_device(void);

/* Whether this process may use io_uring, and whether PINBUF_BACKEND asks for it. */
bool test_has_uring(void);
bool test_uses_uring(void);

/* What the back end in use should give; see NEED_LOCKED(). */
enum pinbuf_guarantee test_guarantee(void);

bool test_can_lock(size_t bytes);
bool test_may_change_system(void);
bool test_kernel_at_least(int major, int minor);

/* Whether all is slow, as in a guest or under a sanitizer: loops should then take fewer turns. */
bool test_is_slow(void);

/* Where all takes ten times as long as in another guest. */
bool test_on_debug_kernel(void);

/*
 * Gives up root, if the process has it, and sets RLIMIT_MEMLOCK. Call it before the library's
 * first allocation, as it also unsets PINBUF_REQUIRE. Returns 0 or -errno.
 */
int test_become_user(size_t memlock);

/* Waits for a child. Returns its exit status, 128 plus the signal that ended it, or -errno. */
int test_wait(pid_t child);

#endif
