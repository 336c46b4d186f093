/* SPDX-License-Identifier: MIT */
/* Writing one JSON value as one line. */
#ifndef TOOLS_PINBUF_JSON_H
#define TOOLS_PINBUF_JSON_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Start with { .out = stdout }. Closing the outermost object or array ends the line. */
struct json {
	FILE *out;
	unsigned int depth;
	bool needs_comma;
};

/* Everywhere, @key is NULL for the outermost value and for the elements of an array. */
void json_begin_object(struct json *json, const char *key);
void json_end_object(struct json *json);
void json_begin_array(struct json *json, const char *key);
void json_end_array(struct json *json);

/* NULL gives null. Each byte that is not UTF-8 becomes U+FFFD. */
void json_string(struct json *json, const char *key, const char *text);
void json_uint(struct json *json, const char *key, uint64_t value);
/* PINBUF_UNLIMITED gives null. */
void json_limit(struct json *json, const char *key, uint64_t value);
/* A value that is not finite gives null. */
void json_double(struct json *json, const char *key, double value);
void json_bool(struct json *json, const char *key, bool value);
void json_null(struct json *json, const char *key);

#endif
