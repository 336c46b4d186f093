// SPDX-License-Identifier: MIT
/* Watching pages from outside the library, and tempting the kernel to move them. */
#include <errno.h>
#include <fcntl.h>
#include <linux/mempolicy.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "pages.h"

#define PAGEMAP_PRESENT (UINT64_C(1) << 63)
#define PAGEMAP_FRAME ((UINT64_C(1) << 55) - 1)
#define MAX_NODES 64
#define MOVE_BATCH 256

static uint64_t pagemap_entry(void *page)
{
	static int pagemap = -1;
	uint64_t entry;

	if (pagemap < 0)
		pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
	if (pread(pagemap, &entry, sizeof(entry),
		  (off_t)((uintptr_t)page / getpagesize() * sizeof(entry))) != sizeof(entry))
		return 0;
	return entry;
}

uint64_t locate_presence(void *page)
{
	return pagemap_entry(page) & PAGEMAP_PRESENT ? 0 : NOWHERE;
}

/* Without CAP_SYS_ADMIN every frame reads as 0. */
uint64_t locate_frame(void *page)
{
	uint64_t entry = pagemap_entry(page);

	return entry & PAGEMAP_PRESENT && entry & PAGEMAP_FRAME ? entry & PAGEMAP_FRAME : NOWHERE;
}

uint64_t locate_node(void *page)
{
	int node;

	if (syscall(SYS_get_mempolicy, &node, NULL, 0UL, page, MPOL_F_NODE | MPOL_F_ADDR))
		return NOWHERE;
	return node;
}

int pages_add(struct pages *pages, void *start, size_t size)
{
	const size_t page_size = getpagesize(), total = pages->count + size / page_size;
	void **addresses = reallocarray(pages->addresses, total, sizeof(*addresses));
	uint64_t *places = reallocarray(pages->places, total, sizeof(*places));

	pages->addresses = addresses ?: pages->addresses;
	pages->places = places ?: pages->places;
	if (!addresses || !places)
		return -ENOMEM;
	for (char *page = start; pages->count < total; page += page_size)
		addresses[pages->count++] = page;
	return 0;
}

void pages_free(struct pages *pages)
{
	free(pages->addresses);
	free(pages->places);
}

/* Reading a page maps it again, and waits for a move that is under way. */
static void touch(const void *page)
{
	(void)*(const volatile char *)page;
}

bool pages_mark(struct pages *pages, locate_fn locate)
{
	for (size_t i = 0; i < pages->count; i++) {
		touch(pages->addresses[i]);
		pages->places[i] = locate(pages->addresses[i]);
		if (pages->places[i] == NOWHERE)
			return false;
	}
	return true;
}

size_t pages_count_moved(const struct pages *pages, locate_fn locate)
{
	size_t moved = 0;

	for (size_t i = 0; i < pages->count; i++) {
		if (locate != locate_presence)
			touch(pages->addresses[i]);
		moved += locate(pages->addresses[i]) != pages->places[i];
	}
	return moved;
}

/* A refusal is one way for the kernel to keep its promise, so errors do not count. */
bool ask_to_page_out(const struct pages *pages)
{
	const size_t page_size = getpagesize();

	for (size_t first = 0, count; first < pages->count; first += count) {
		char *start = pages->addresses[first];

		for (count = 1; first + count < pages->count; count++)
			if (pages->addresses[first + count] != start + count * page_size)
				break;
		madvise(start, count * page_size, MADV_PAGEOUT);
	}
	return true;
}

bool ask_to_compact(const struct pages *pages)
{
	int fd = open("/proc/sys/vm/compact_memory", O_WRONLY | O_CLOEXEC);
	bool done = fd >= 0 && write(fd, "1", 1) == 1;

	if (fd >= 0)
		close(fd);
	return done;
}

bool ask_to_change_node(const struct pages *pages)
{
	uint64_t allowed;
	int *targets;

	if (syscall(SYS_get_mempolicy, NULL, &allowed, (unsigned long)MAX_NODES, NULL,
		    MPOL_F_MEMS_ALLOWED) ||
	    __builtin_popcountll(allowed) < 2)
		return false;
	targets = calloc(2 * pages->count, sizeof(*targets)); /* then as many for the results */
	if (!targets)
		return false;
	for (size_t i = 0; i < pages->count; i++)
		targets[i] =
			__builtin_ctzll(allowed & ~(UINT64_C(1) << pages->places[i] % MAX_NODES));

	/* A call is slow, and gives up at a page that will not move: so neither one, nor one a page. */
	for (size_t i = 0; i < pages->count; i += MOVE_BATCH) {
		size_t count = pages->count - i < MOVE_BATCH ? pages->count - i : MOVE_BATCH;

		syscall(SYS_move_pages, 0, count, pages->addresses + i, targets + i,
			targets + pages->count, MPOL_MF_MOVE);
	}
	free(targets);
	return true;
}
