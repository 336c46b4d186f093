/* SPDX-License-Identifier: MIT */
/* Reading users' text, and making it safe to show. */
#ifndef PB_BASE_TEXT_H
#define PB_BASE_TEXT_H

#include <stdbool.h>
#include <stddef.h>

/* The length of the printable UTF-8 character at @text; 0 for a control or a malformed byte. */
size_t pb_printable_length(const char *text);

/* Narrows *@text to what lies between leading and trailing white space, and returns its length. */
size_t pb_trim(const char **text);

/* Compares the @length bytes at @text with a lower-case @word, in any case and any locale. */
bool pb_is_word(const char *text, size_t length, const char *word);

#define PB_NAME_SIZE 32

/* Copies whole characters while they fit, with '?' for each byte that is not printable. */
void pb_copy_name(char name[PB_NAME_SIZE], const char *text);

#endif
