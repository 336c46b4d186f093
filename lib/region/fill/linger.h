/* SPDX-License-Identifier: MIT */
/* Waiting for memory that is on its way back, of which the kernel gives no notice. */
#ifndef PB_REGION_LINGER_H
#define PB_REGION_LINGER_H

#include <stdbool.h>
#include <stdint.h>

/* Sleeps for a moment, and returns true; or returns false at once if the deadline has passed. */
bool pb_nap_before(int64_t deadline_ns);

/* Notes that memory was let go, and that the kernel will count it for a little longer. */
void pb_note_lingering(void);
/* By when all such memory should be back. */
int64_t pb_lingering_deadline(void);

#endif
