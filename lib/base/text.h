/* SPDX-License-Identifier: MIT */
/* Making users' text safe to show. */
#ifndef PB_BASE_TEXT_H
#define PB_BASE_TEXT_H

#include <stddef.h>

/* The length of the printable UTF-8 character at @text; 0 for a control or a malformed byte. */
size_t pb_printable_length(const char *text);

#define PB_NAME_SIZE 32

/* Copies whole characters while they fit, with '?' for each byte that is not printable. */
void pb_copy_name(char name[PB_NAME_SIZE], const char *text);

#endif
