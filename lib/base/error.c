// SPDX-License-Identifier: MIT
/* This thread's last error. */
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <pinbuf/base.h>

#include "base/error.h"
#include "base/loaded.h"
#include "base/text.h"

static const char no_room[] = "out of ordinary memory, even for this message; see errno";

/* A literal, or the string that text_key frees when the thread ends. */
static pb_thread_local const char *message;
static pthread_key_t text_key;
static bool have_key;

/* Here, since whatever takes part of the static library takes this file. */
static __attribute__((__constructor__)) void outlive_dlclose(void)
{
	pb_stay_loaded();
}

static void drop_text(void *text)
{
	message = NULL;
	free(text);
}

static void make_key(void)
{
	have_key = !pthread_key_create(&text_key, drop_text);
}

/* Takes over @text, which is NULL if there was no memory for it. */
static void set_text(char *text)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	void *old;

	pthread_once(&once, make_key);
	old = have_key ? pthread_getspecific(text_key) : NULL;
	if (text && have_key && !pthread_setspecific(text_key, text)) {
		message = text;
		free(old);
	} else {
		message = no_room;
		free(text);
	}
}

static char *escape(const char *raw)
{
	char *text = malloc(strlen(raw) * strlen("\\xff") + 1);
	char *end = text;

	if (!text)
		return NULL;
	while (*raw) {
		size_t length = pb_printable_length(raw);

		if (length) {
			end = mempcpy(end, raw, length);
			raw += length;
		} else {
			end += sprintf(end, "\\x%02x", (unsigned char)*raw++);
		}
	}
	*end = '\0';
	return text;
}

void pb_set_error(int code, const char *format, ...)
{
	va_list args;
	char *raw;

	errno = code;
	va_start(args, format);
	if (vasprintf(&raw, format, args) < 0)
		raw = NULL;
	va_end(args);

	set_text(raw ? escape(raw) : NULL);
	free(raw);
	errno = code;
}

int pb_fail_quickly(int code, const char *literal)
{
	message = literal;
	errno = code;
	return -code;
}

void *pb_zalloc(size_t size)
{
	/* glibc's calloc() passes by the thread's cache. A memset() would be compiled into one. */
	void *memory = size <= PB_KIB ? malloc(size) : calloc(1, size);

	if (!memory)
		(void)pb_fail_metadata();
	else if (size <= PB_KIB)
		explicit_bzero(memory, size);
	return memory;
}

void pb_close(int fd)
{
	int code = errno;
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	close(fd);
	pthread_setcancelstate(cancel_state, NULL);
	errno = code;
}

void pb_error_save(struct pb_error *error)
{
	error->code = -pb_errno();
	free(error->text);
	error->text = strdup(pinbuf_last_error());
	errno = error->code;
}

int pb_error_raise(const struct pb_error *error)
{
	set_text(error->text ? strdup(error->text) : NULL);
	errno = error->code;
	return -error->code;
}

void pb_error_clear(struct pb_error *error)
{
	free(error->text);
	*error = (struct pb_error){ 0 };
}

int pb_error_restore(struct pb_error *error)
{
	int code = error->code;

	set_text(error->text);
	*error = (struct pb_error){ 0 };
	errno = code;
	return -code;
}

const char *pinbuf_last_error(void)
{
	return message ? message : "";
}
