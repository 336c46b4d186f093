// SPDX-License-Identifier: MIT
/* Faulting in anonymous and memfd regions, 2 MiB at a time and on several threads. */
#include <fcntl.h>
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

static uint64_t available_bytes(void)
{
	static const char key[] = "MemAvailable:";
	int fd = open("/proc/meminfo", O_RDONLY | O_CLOEXEC);
	char text[256] = "";
	const char *line;

	if (fd < 0)
		return UINT64_MAX;
	line = read(fd, text, sizeof(text) - 1) > 0 ? strstr(text, key) : NULL;
	close(fd);
	return line ? strtoull(line + strlen(key), NULL, 10) * PB_KIB : UINT64_MAX;
}

int pb_region_populate(const struct pb_region *region)
{
	size_t pieces = (region->size + PB_HUGE_SIZE - 1) / PB_HUGE_SIZE;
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
		pb_parallel(pieces, populate_piece, &job);
	}

	if (job.error)
		return pb_fail(ENOMEM, "no memory for %zu bytes; free some, or raise memory.max",
			       region->size);
	if (job.small_pages && (region->style.flags & PINBUF_REGION_HUGE))
		return pb_fail(
			ENOMEM,
			"the kernel gave no 2 MiB pages for %zu bytes; run \"pinbuf doctor\", or drop PINBUF_REGION_HUGE",
			region->size);
	return 0;
}
