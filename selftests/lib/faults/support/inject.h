/* SPDX-License-Identifier: GPL-2.0 */
/* Making the program's allocations and system calls fail. */
#ifndef SELFTESTS_FAULTS_INJECT_H
#define SELFTESTS_FAULTS_INJECT_H

#include <stdbool.h>
#include <stddef.h>

/* The @nth from now fails, counting from 1, on whichever thread; if @lasting, so do all after it. */
void inject_arm(int nth, bool lasting);
void inject_disarm(void);

/* The name of the first call that failed; NULL if none has. */
const char *inject_victim(void);

/* While this is set, the calling thread's calls neither count nor fail. */
extern _Thread_local bool inject_spared;

/* What has been mapped since inject_arm() and not unmapped, but for the library's metadata. */
size_t inject_mapped_bytes(void);

#endif
