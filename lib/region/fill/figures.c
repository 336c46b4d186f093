// SPDX-License-Identifier: MIT
/* Reading the kernel's figures. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "region/fill/figures.h"

char *pb_read_figures(char text[PB_FIGURES_SIZE], const char *format, ...)
{
	ssize_t length = 0;
	va_list args;
	int fd;

	va_start(args, format);
	vsnprintf(text, PB_FIGURES_SIZE, format, args);
	va_end(args);

	fd = open(text, O_RDONLY | O_CLOEXEC);
	if (fd >= 0) {
		length = read(fd, text, PB_FIGURES_SIZE - 1);
		pb_close(fd);
	}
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
