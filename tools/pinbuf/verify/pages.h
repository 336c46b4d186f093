/* SPDX-License-Identifier: MIT */
/* Watching pages from outside the library, and tempting the kernel to move them. */
#ifndef TOOLS_PINBUF_PAGES_H
#define TOOLS_PINBUF_PAGES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Some pages, and where each was when it was last looked at. */
struct pages {
	void **addresses;
	uint64_t *places;
	size_t count;
};

/* Each gives a page's place as a number, or NOWHERE if that is hidden or it has none. */
#define NOWHERE UINT64_MAX
typedef uint64_t (*locate_fn)(void *page);
uint64_t locate_presence(void *page);
uint64_t locate_frame(void *page);
uint64_t locate_node(void *page);

/* Returns 0 or -ENOMEM. */
int pages_add(struct pages *pages, void *start, size_t size);
void pages_free(struct pages *pages);

/* Notes each page's place. Returns false if some page has none. */
bool pages_mark(struct pages *pages, locate_fn locate);
size_t pages_count_moved(const struct pages *pages, locate_fn locate);

/* Each follows pages_mark() by its own locate_fn, and returns false if it cannot even try. */
bool ask_to_page_out(const struct pages *pages);
bool ask_to_compact(const struct pages *pages);
bool ask_to_change_node(const struct pages *pages);

#endif
