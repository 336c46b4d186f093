/* SPDX-License-Identifier: GPL-2.0 */
/* A keeper of the test's own. The program's build.mk must make it depend on $(COMMAND). */
#ifndef SELFTESTS_COMMON_KEEPER_H
#define SELFTESTS_COMMON_KEEPER_H

#include <sys/types.h>

/*
 * Runs "pinbuf keep" with @option, which may be NULL, and returns once it answers; -1 if it ends
 * first. The first call points PINBUF_KEEPER into the test's directory. It dies with the caller.
 */
pid_t test_start_keeper(const char *option);

#endif
