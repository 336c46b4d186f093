// SPDX-License-Identifier: MIT
/* Reading the text files of /proc and /sys. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <pinbuf/base.h>

#include "procfs.h"

FILE *open_in(int directory, const char *name)
{
	int fd = openat(directory, name, O_RDONLY | O_CLOEXEC);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "r");

	if (fd >= 0 && !file)
		close(fd);
	return file;
}

static char *find_line(int directory, const char *name, const char *text, bool at_start)
{
	FILE *file = open_in(directory, name);
	size_t capacity = 0;
	char *line = NULL;
	bool found = false;

	if (!file)
		return NULL;
	while (!found && getline(&line, &capacity, file) > 0)
		found = at_start ? !strncmp(line, text, strlen(text)) : !!strstr(line, text);
	fclose(file);
	if (!found) {
		free(line);
		return NULL;
	}
	line[strcspn(line, "\n")] = '\0';
	return line;
}

char *read_line(int directory, const char *name, const char *key)
{
	return find_line(directory, name, key, true);
}

bool read_number(int directory, const char *name, const char *key, uint64_t *number)
{
	char *line = read_line(directory, name, key), *end;

	if (!line)
		return false;
	*number = strtoull(line + strlen(key), &end, 10);
	if (end == line + strlen(key))
		*number = PINBUF_UNLIMITED;
	free(line);
	return true;
}

bool file_contains(const char *path, const char *text)
{
	char *line = find_line(AT_FDCWD, path, text, false);
	bool found = line;

	free(line);
	return found;
}
