// SPDX-License-Identifier: GPL-2.0
/* Where pages are, as the kernel tells it without the module or the library. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

#include <pinbuf/dma.h>

#include "witness.h"

#define PAGEMAP_PRESENT (1ULL << 63)
#define PAGEMAP_FRAME ((1ULL << 55) - 1)

static size_t count_pages(const void *ptr, size_t size)
{
	return ((uintptr_t)ptr % PAGE + size + PAGE - 1) / PAGE;
}

/* The physical address of each page that the range touches. The caller frees the array. */
static uint64_t *pages_of(const void *ptr, size_t size)
{
	size_t count = count_pages(ptr, size);
	uint64_t *pages = calloc(count, sizeof(*pages));
	int fd = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);

	if (pread(fd, pages, count * 8, (off_t)((uintptr_t)ptr / PAGE * 8)) != count * 8)
		abort();
	close(fd);
	for (size_t i = 0; i < count; i++)
		pages[i] = pages[i] & PAGEMAP_PRESENT ? (pages[i] & PAGEMAP_FRAME) * PAGE : 0;
	return pages;
}

uint64_t physical_address(const void *ptr)
{
	uint64_t *pages = pages_of(ptr, 1);
	uint64_t address = *pages ? *pages + (uintptr_t)ptr % PAGE : 0;

	free(pages);
	return address;
}

static size_t model_extents(const void *ptr, size_t size, struct pinbuf_extent *list)
{
	uint64_t *pages = pages_of(ptr, size);
	size_t offset = (uintptr_t)ptr % PAGE, count = 0;

	for (uint64_t *page = pages; size; page++, offset = 0) {
		size_t part = size < PAGE - offset ? size : PAGE - offset;

		if (!count || list[count - 1].address + list[count - 1].size != *page)
			list[count++] = (struct pinbuf_extent){ *page + offset, 0 };
		list[count - 1].size += part;
		size -= part;
	}
	free(pages);
	return count;
}

bool extents_match_pagemap(const void *ptr, size_t size)
{
	size_t room = count_pages(ptr, size), count = 0;
	struct pinbuf_extent *model = calloc(2 * room, sizeof(*model)), *found = model + room;
	size_t expected = model_extents(ptr, size, model);
	bool match = !pinbuf_extents(ptr, size, found, expected, &count) && count == expected &&
		     !memcmp(model, found, room * sizeof(*model));

	free(model);
	return match;
}

size_t bytes_on_node(const void *ptr, size_t size, int node)
{
	size_t count = count_pages(ptr, size), bytes = 0;
	const char **pages = calloc(count, sizeof(*pages));
	int *nodes = calloc(count, sizeof(*nodes));

	for (size_t i = 0; i < count; i++)
		pages[i] = (const char *)ptr + i * PAGE;
	if (syscall(SYS_move_pages, 0, count, pages, NULL, nodes, 0))
		abort();
	for (size_t i = 0; i < count; i++)
		bytes += nodes[i] == node ? PAGE : 0;
	free(nodes);
	free(pages);
	return bytes;
}

long long number_in(const char *path, const char *key)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	char text[4096] = "";
	const char *found = read(fd, text, sizeof(text) - 1) > 0 ? strstr(text, key) : NULL;

	close(fd);
	return found ? strtoll(found + strlen(key), NULL, 0) : -1;
}

int count_descriptors(void)
{
	int count = 0;

	for (int fd = 0; fd < 64; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}
