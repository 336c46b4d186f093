/* SPDX-License-Identifier: MIT */
/* Text for people: users' strings made harmless, and sizes. */
#ifndef TOOLS_PINBUF_TEXT_H
#define TOOLS_PINBUF_TEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <pinbuf/settings.h>

/* The length of the UTF-8 character at @text, which goes to @code; 0 if it is malformed. */
size_t decode_character(const char *text, uint32_t *code);

/* Whether a terminal would act on the character, or reorder the line for it. */
bool is_control(uint32_t code);

/* Prints @text with \xNN for each byte of a control or malformed character. */
void print_escaped(FILE *out, const char *text);

const char *backend_name(enum pinbuf_backend backend);

struct size_text {
	char text[16];
};

/* Such as "512 B", "8 MiB", "1.5 GiB" or "unlimited". Use it as format_size(bytes).text. */
struct size_text format_size(uint64_t bytes);

#endif
