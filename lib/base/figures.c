// SPDX-License-Identifier: MIT
/* Reading the kernel's figures. */
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/figures.h"

struct pb_fd_path pb_fd_path(int fd)
{
	struct pb_fd_path path;

	snprintf(path.text, sizeof(path.text), "/proc/thread-self/fd/%d", fd);
	return path;
}

char *pb_read_figures(char text[PB_FIGURES_SIZE], const char *format, ...)
{
	ssize_t length = 0;
	va_list args;
	int fd, cancel_state;

	va_start(args, format);
	vsnprintf(text, PB_FIGURES_SIZE, format, args);
	va_end(args);

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	fd = open(text, O_RDONLY | O_CLOEXEC);
	if (fd >= 0) {
		length = read(fd, text, PB_FIGURES_SIZE - 1);
		pb_close(fd);
	}
	pthread_setcancelstate(cancel_state, NULL);
	text[length < 0 ? 0 : length] = '\0';
	return text;
}

uint64_t pb_figure(const char *text, const char *key, uint64_t otherwise)
{
	const char *number = strstr(text, key);
	uint64_t value;
	char *end;

	if (!number)
		return otherwise;
	number += strlen(key);
	value = strtoull(number, &end, 10);
	return end == number ? otherwise : value;
}

/* ULONG_MAX if there is no number. */
static unsigned long parse_item(const char **text)
{
	return **text >= '0' && **text <= '9' ? strtoul(*text, (char **)text, 10) : ULONG_MAX;
}

const char *pb_parse_list(const char *text, unsigned long *bits, unsigned int count)
{
	for (;; text++) {
		unsigned long first = parse_item(&text), last = first;

		if (*text == '-') {
			text++;
			last = parse_item(&text);
		}
		if (first > last || last >= count)
			return NULL;
		for (; first <= last; first++)
			bits[first / LONG_BIT] |= 1UL << first % LONG_BIT;
		if (*text != ',')
			return text;
	}
}
