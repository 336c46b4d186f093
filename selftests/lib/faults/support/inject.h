/* SPDX-License-Identifier: GPL-2.0 */
/* Making one of the program's allocations or system calls fail. */
#ifndef SELFTESTS_FAULTS_INJECT_H
#define SELFTESTS_FAULTS_INJECT_H

/* The @nth from now fails, counting from 1, on whichever thread. */
void inject_arm(int nth);

/* Ends that, and returns the name of the call that failed; NULL if there were too few. */
const char *inject_disarm(void);

#endif
