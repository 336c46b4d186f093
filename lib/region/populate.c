// SPDX-License-Identifier: MIT
/* Faulting in anonymous and memfd regions, 2 MiB at a time and on several threads. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/error.h"
#include "base/workers.h"
#include "region/mapping.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

/* Below this, neither threads nor a look at the free memory are worth their cost. */
#define LARGE_REGION (16 * PB_MIB)
#define COLLAPSE_TRIES 3

struct job {
	const struct pb_region *region;
	atomic_int error;
	atomic_bool small_pages;
};

int pb_fault_in(char *start, size_t size)
{
	if (!madvise(start, size, MADV_POPULATE_WRITE))
		return 0;
	if (errno != EINVAL)
		return pb_errno();
	/* Before Linux 5.14. */
	for (size_t at = 0; at < size; at += pb_page_size())
		atomic_fetch_or((atomic_char *)(start + at), 0);
	return 0;
}

/* This gives a 2 MiB page even where the system's setting gives none, if one page is present. */
static bool collapse(char *start)
{
	for (int i = 0; i < COLLAPSE_TRIES; i++) {
		if (!madvise(start, PB_HUGE_SIZE, MADV_COLLAPSE))
			return true;
		if (errno != EAGAIN)
			break;
	}
	return false;
}

static void populate_piece(void *context, size_t index)
{
	struct job *job = context;
	char *start = job->region->base + index * PB_HUGE_SIZE;
	size_t size = pb_min(PB_HUGE_SIZE, job->region->size - index * PB_HUGE_SIZE);
	int err;

	if (pb_read(&job->error))
		return;
	if (size < PB_HUGE_SIZE || pb_fault_in(start, pb_page_size()) || !collapse(start))
		pb_write(&job->small_pages, true);
	err = pb_fault_in(start, size);
	if (err)
		pb_write(&job->error, err);
}

/* The bytes in some fields of a meminfo file; UINT64_MAX if one is missing. NULL ends @keys. */
static uint64_t sum_meminfo(const char *path, const char *const *keys)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	char text[2048] = "";
	uint64_t sum = 0;
	ssize_t length;

	if (fd < 0)
		return UINT64_MAX;
	length = read(fd, text, sizeof(text) - 1);
	close(fd);
	for (; *keys; keys++) {
		const char *line = length > 0 ? strstr(text, *keys) : NULL;

		if (!line)
			return UINT64_MAX;
		sum += strtoull(line + strlen(*keys), NULL, 10) * PB_KIB;
	}
	return sum;
}

static uint64_t available_bytes(void)
{
	return sum_meminfo("/proc/meminfo", (const char *[]){ "MemAvailable:", NULL });
}

static uint64_t available_on_node(unsigned int node)
{
	static const char *const keys[] = { "MemFree:", "Active(file):", "Inactive(file):",
					    "SReclaimable:", NULL };
	char path[64];

	snprintf(path, sizeof(path), "/sys/devices/system/node/node%u/meminfo", node);
	return sum_meminfo(path, keys);
}

static int enforce_node(struct job *job)
{
	const struct pb_region *region = job->region;
	int err = pb_region_confine(region);

	if (err || !(region->style.flags & PINBUF_REGION_HUGE))
		return err;
	/* A move may have split a 2 MiB page. */
	for (size_t at = 0; at < region->size && !job->small_pages; at += PB_HUGE_SIZE)
		job->small_pages = !collapse(region->base + at);
	return 0;
}

int pb_region_populate(const struct pb_region *region)
{
	size_t pieces = (region->size + PB_HUGE_SIZE - 1) / PB_HUGE_SIZE;
	bool strict = region->style.flags & PINBUF_REGION_NODE_STRICT;
	struct job job = { .region = region };

	if (region->size < LARGE_REGION) {
		for (size_t i = 0; i < pieces; i++)
			populate_piece(&job, i);
	} else {
		uint64_t available = available_bytes();

		/* A fault that finds no memory does not fail: it wakes the OOM killer. */
		if (region->size > available)
			return pb_fail(
				ENOMEM,
				"%zu bytes are more than the %ju that the machine has available; ask for less",
				region->size, (uintmax_t)available);
		if (strict && region->size > available_on_node(region->style.node))
			return pb_node_full(region);
		pb_parallel(pieces, populate_piece, &job);
	}

	if (job.error)
		return pb_fail(ENOMEM, "no memory for %zu bytes; free some, or raise memory.max",
			       region->size);
	if (strict && enforce_node(&job))
		return -ENOMEM;
	if (job.small_pages && (region->style.flags & PINBUF_REGION_HUGE))
		return pb_fail(
			ENOMEM,
			"the kernel gave no 2 MiB pages for %zu bytes; run \"pinbuf doctor\", or drop PINBUF_REGION_HUGE",
			region->size);
	return 0;
}
