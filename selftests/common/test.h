/* SPDX-License-Identifier: GPL-2.0 */
/* What a test program includes: the kselftest harness, the common helpers, and reasons to skip. */
#ifndef SELFTESTS_COMMON_TEST_H
#define SELFTESTS_COMMON_TEST_H

#include <kselftest_harness.h>

#include "common/data.h"
#include "common/machine.h"

/* An emulated guest on a busy host takes many times longer than the harness allows. */
#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT 120

/* Skips the rest of a test or a fixture's setup. See selftests/expected-skips for the reasons. */
#define NEED(condition, ...)                       \
	do {                                       \
		if (!(condition))                  \
			SKIP(return, __VA_ARGS__); \
	} while (0)

#define NEED_DEVICE() NEED(test_has_device(), "needs /dev/pinbuf")
#define NEED_DEVICE_BACKEND() NEED(test_uses_device(), "needs the device back end")
#define NEED_FALLBACK_BACKEND() NEED(!test_uses_device(), "needs the fallback back end")
#define NEED_ROOT() NEED(geteuid() == 0, "needs root")
#define NEED_SYSTEM() NEED(test_may_change_system(), "needs PINBUF_TEST_SYSTEM=1")
#define NEED_DISK() NEED(getenv("PINBUF_TEST_DISK"), "needs PINBUF_TEST_DISK")
#define NEED_DISK_DIR() NEED(getenv("PINBUF_TEST_DIR"), "needs PINBUF_TEST_DIR")
#define NEED_NO_SANITIZER() NEED(!TEST_SANITIZED, "needs a build without sanitizers")

/*
 * For tests of a guarantee. Where "ulimit -l" is low the runner sets PINBUF_REQUIRE=none, so other
 * tests allocate what they like.
 */
#define NEED_LOCKED(bytes) \
	NEED(test_uses_device() || test_can_lock(bytes), "needs a higher ulimit -l")

#endif
