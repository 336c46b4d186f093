// SPDX-License-Identifier: MIT
/* Finding regions among the mappings and descriptors of a process, which names them as it likes. */
#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../array.h"
#include "list.h"
#include "../procfs.h"

#define DELETED " (deleted)"

void add_holding(struct holdings *holdings, const struct holding *holding)
{
	holdings->items = grow_array(holdings->items, holdings->count, sizeof(*holding));
	holdings->items[holdings->count++] = *holding;
}

/* The rest of @text if it starts with @prefix, or NULL. */
static const char *after(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) ? NULL : text + strlen(prefix);
}

/* The name comes last, and its commas are escaped, so it cannot pose as a field. */
static const char *field(const char *text, const char *key)
{
	const char *found = strstr(text, key);

	return found ? found + strlen(key) : "";
}

static void unescape_name(struct holding *holding, const char *text)
{
	for (size_t i = 0; *text && i < sizeof(holding->name) - 1; i++) {
		if (*text == '%' && isxdigit((unsigned char)text[1]) &&
		    isxdigit((unsigned char)text[2])) {
			holding->name[i] = (char)strtoul((char[]){ text[1], text[2], 0 }, NULL, 16);
			text += 3;
		} else {
			holding->name[i] = *text++;
		}
	}
}

static bool parse_module_name(const char *path, struct holding *holding)
{
	const char *text = after(path, PINBUF_PROC_PREFIX);

	if (!text)
		return false;
	*holding = (struct holding){
		.backend = PINBUF_BACKEND_DEVICE,
		.kind = after(text, "pin,") ? HOLDING_PRIVATE : HOLDING_SHARED,
		.id = strtoull(field(text, ",id="), NULL, 10),
		.size = strtoull(field(text, ",size="), NULL, 10),
		.huge = strtoull(field(text, ",huge="), NULL, 10),
		.node = (int)strtol(field(text, ",node="), NULL, 10),
		.charged = (uid_t)strtoul(field(text, ",uid="), NULL, 10),
		.guarantee = PINBUF_PINNED,
	};
	unescape_name(holding, field(text, ",name="));
	return holding->id;
}

static void start_fallback(struct holding *holding, enum holding_kind kind, const char *name)
{
	size_t length = strlen(name);

	if (length >= strlen(DELETED) && !strcmp(name + length - strlen(DELETED), DELETED))
		length -= strlen(DELETED);
	*holding = (struct holding){
		.backend = PINBUF_BACKEND_FALLBACK,
		.kind = kind,
		.node = NO_NODE,
	};
	snprintf(holding->name, sizeof(holding->name), "%.*s", (int)length, name);
}

static bool parse_memfd_name(const char *path, struct holding *holding)
{
	const char *name = after(path, "/memfd:pinbuf:");

	if (name)
		start_fallback(holding, HOLDING_SHARED, name);
	return name;
}

/* "/memfd:pinbuf-KIND:ADDRESS+SIZE:NAME" stands for memory elsewhere. */
static bool parse_label(const char *path, struct holding *holding)
{
	const char *text = after(path, "/memfd:pinbuf-");
	uint64_t address, size;
	int name = 0;

	if (!text ||
	    sscanf(text, "%*[a-z]:%" SCNx64 "+%" SCNx64 ":%n", &address, &size, &name) != 2 ||
	    !name || address + size <= address)
		return false;
	start_fallback(holding, HOLDING_PRIVATE, text + name);
	if (after(text, "uring:"))
		holding->backend = PINBUF_BACKEND_URING;
	holding->address = address;
	holding->size = size;
	return true;
}

static bool parse_mapping(const char *line, struct holding *holding)
{
	uint64_t start, end, offset, inode;
	char rights[5];
	int path = 0;

	if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %" SCNu64 " %n", &start, &end,
		   rights, &offset, &inode, &path) != 5)
		return false;
	if (parse_module_name(line + path, holding))
		return true;
	if (parse_memfd_name(line + path, holding)) {
		/* The page that a pool's member maps is no guide to where the region lies. */
		holding->address = after(rights, "---") ? 0 : start - offset;
		holding->size = offset + end - start;
	} else if (!parse_label(line + path, holding)) {
		return false;
	}
	holding->id = inode;
	return true;
}

static int by_address_with_uring_first(const void *left, const void *right)
{
	const struct holding *a = left, *b = right;

	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	return (int)b->backend - (int)a->backend;
}

/* A label of the kind "uring" is no holding. It says that io_uring pins the one at its address. */
static void apply_uring_labels(struct holdings *holdings)
{
	struct holding *items = holdings->items;
	uint64_t pinned_at = UINT64_MAX;
	size_t kept = 0;

	if (!holdings->count)
		return;
	qsort(items, holdings->count, sizeof(*items), by_address_with_uring_first);
	for (size_t i = 0; i < holdings->count; i++) {
		if (items[i].backend == PINBUF_BACKEND_URING) {
			pinned_at = items[i].address;
			continue;
		}
		if (items[i].address == pinned_at)
			items[i].backend = PINBUF_BACKEND_URING;
		items[kept++] = items[i];
	}
	holdings->count = kept;
}

void find_mapped(int process, struct holdings *holdings)
{
	FILE *maps = open_in(process, "maps");
	struct holding holding;
	size_t capacity = 0;
	char *line = NULL;

	if (!maps)
		return;
	while (getline(&line, &capacity, maps) > 0) {
		line[strcspn(line, "\n")] = '\0';
		if (strstr(line, "pinbuf") && parse_mapping(line, &holding))
			add_holding(holdings, &holding);
	}
	free(line);
	fclose(maps);
	apply_uring_labels(holdings);
}

static bool parse_descriptor(int directory, const char *number, struct holding *holding)
{
	char path[512] = "";
	struct stat status;

	if (readlinkat(directory, number, path, sizeof(path) - 1) < 0)
		return false;
	if (parse_module_name(path, holding))
		return true;
	if (!parse_memfd_name(path, holding) || fstatat(directory, number, &status, 0))
		return false;
	holding->id = status.st_ino;
	holding->size = (uint64_t)status.st_size;
	return holding->size;
}

void find_open(int process, struct holdings *holdings)
{
	int fd = openat(process, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *directory = fd < 0 ? NULL : fdopendir(fd);
	struct holding holding;
	struct dirent *entry;

	if (!directory) {
		if (fd >= 0)
			close(fd);
		return;
	}
	while ((entry = readdir(directory)))
		if (parse_descriptor(fd, entry->d_name, &holding))
			add_holding(holdings, &holding);
	closedir(directory);
}
