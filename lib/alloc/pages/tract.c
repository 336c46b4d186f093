// SPDX-License-Identifier: MIT
/* Cutting and merging tracts, and the bins of the free ones. */
#include "alloc/pages/tract.h"

static void bin_insert(struct pb_bins *bins, struct pb_tract *tract)
{
	size_t bin = pb_bin_of(pb_load(&tract->length));

	tract->status = PB_TRACT_FREE;
	tract->prev = NULL;
	tract->next = bins->first[bin];
	if (tract->next)
		tract->next->prev = tract;
	bins->first[bin] = tract;
	pb_store(&bins->used_bins[bin / 64],
		 pb_load(&bins->used_bins[bin / 64]) | 1ULL << bin % 64);
	pb_store(&bins->used_words, pb_load(&bins->used_words) | 1U << bin / 64);
}

static void bin_remove(struct pb_bins *bins, const struct pb_tract *tract)
{
	size_t bin = pb_bin_of(pb_load(&tract->length));
	uint64_t used;

	if (tract->next)
		tract->next->prev = tract->prev;
	if (tract->prev) {
		tract->prev->next = tract->next;
		return;
	}
	bins->first[bin] = tract->next;
	used = pb_load(&bins->used_bins[bin / 64]) & ~((uint64_t)!tract->next << bin % 64);
	pb_store(&bins->used_bins[bin / 64], used);
	pb_store(&bins->used_words, pb_load(&bins->used_words) & ~((uint32_t)!used << bin / 64));
}

/* The first bin from @bin on that has a tract, or PB_BINS. */
static size_t next_bin(const struct pb_bins *bins, size_t bin)
{
	uint64_t used = pb_load(&bins->used_bins[bin / 64]) >> bin % 64;
	uint32_t words = pb_load(&bins->used_words) >> bin / 64 >> 1;
	size_t word;

	if (used)
		return bin + (size_t)__builtin_ctzll(used);
	if (!words)
		return PB_BINS;
	word = bin / 64 + 1 + (size_t)__builtin_ctz(words);
	/* Only a peek can find the word empty. */
	return word * 64 + (size_t)__builtin_ctzll(pb_load(&bins->used_bins[word]) | 1ULL << 63);
}

size_t pb_bins_peek(const struct pb_bins *bins, size_t length)
{
	return next_bin(bins, pb_bin_of(length));
}

static size_t pages_to_align(const struct pb_tract *tract, size_t alignment)
{
	return (-(uintptr_t)pb_load(&tract->base) & (alignment - 1)) / PB_PAGE;
}

struct pb_tract *pb_tract_find(const struct pb_bins *bins, size_t length, size_t alignment,
			       size_t patience)
{
	for (size_t bin = next_bin(bins, pb_bin_of(length)); bin < PB_BINS;
	     bin = next_bin(bins, bin + 1)) {
		struct pb_tract *tract = bins->first[bin];

		for (size_t tried = 0; tract && tried < patience; tried++, tract = tract->next)
			if (pb_load(&tract->length) >= length + pages_to_align(tract, alignment))
				return tract;
	}
	return NULL;
}

/* It cannot fail, as there is room for a record for each page. */
static struct pb_tract *new_tract(struct pb_pages *pages, char *base, size_t length)
{
	struct pb_tract *tract = pages->spare_tract;

	if (tract)
		pages->spare_tract = tract->next;
	else
		tract = &pages->tracts[pages->tracts_made++];
	pb_store(&tract->base, base);
	pb_store(&tract->length, (uint32_t)length);
	tract->pages = pages;
	return tract;
}

/* Leaves @length pages to @tract, and returns the rest. Neither is in a bin. */
static struct pb_tract *split(struct pb_tract *tract, size_t length)
{
	struct pb_tract *rest = new_tract(tract->pages, pb_load(&tract->base) + length * PB_PAGE,
					  pb_load(&tract->length) - length);

	pb_store(&tract->length, (uint32_t)length);
	rest->before = tract;
	rest->after = tract->after;
	if (rest->after)
		rest->after->before = rest;
	tract->after = rest;
	return rest;
}

/* Adds the tract after @tract to it. Neither is in a bin. */
static void merge(struct pb_tract *tract)
{
	struct pb_tract *rest = tract->after;

	pb_store(&tract->length, pb_load(&tract->length) + pb_load(&rest->length));
	tract->after = rest->after;
	if (tract->after)
		tract->after->before = tract;
	rest->next = tract->pages->spare_tract;
	tract->pages->spare_tract = rest;
}

static bool is_free(const struct pb_tract *tract)
{
	return tract && tract->status == PB_TRACT_FREE;
}

static void flip_start(const struct pb_tract *tract)
{
	size_t page = pb_tract_page(tract);
	_Atomic(uint64_t) *word = &tract->pages->starts[page / 64];

	pb_store(word, pb_load(word) ^ 1ULL << page % 64);
}

struct pb_tract *pb_tract_take(struct pb_tract *tract, size_t length, size_t alignment)
{
	size_t padding = pages_to_align(tract, alignment);
	struct pb_pages *pages = tract->pages;

	/* Both stores will miss the cache, and the next atomic step waits for them: start now. */
	__builtin_prefetch(pb_load(&tract->base), 1);
	__builtin_prefetch(pb_page_at(pb_load(&tract->base)), 1);
	bin_remove(pages->bins, tract);
	if (unlikely(padding)) {
		tract = split(tract, padding);
		bin_insert(pages->bins, tract->before);
	}
	if (pb_load(&tract->length) > length)
		bin_insert(pages->bins, split(tract, length));
	tract->status = PB_TRACT_TAKEN;
	pages->taken += pb_load(&tract->length);
	flip_start(tract);
	pb_tract_mark(tract, pages->cache);
	return tract;
}

static void release(struct pb_tract *tract)
{
	struct pb_bins *bins = tract->pages->bins;

	tract->pages->taken -= pb_load(&tract->length);
	if (unlikely(!pb_tract_is_open(tract))) {
		tract->status = PB_TRACT_ASIDE;
		return;
	}
	if (is_free(tract->after)) {
		bin_remove(bins, tract->after);
		merge(tract);
	}
	if (is_free(tract->before)) {
		tract = tract->before;
		bin_remove(bins, tract);
		merge(tract);
	}
	bin_insert(bins, tract);
}

void pb_tract_give(struct pb_tract *tract)
{
	pb_set_entries(pb_load(&tract->base), 1, 0);
	flip_start(tract);
	release(tract);
}

bool pb_tract_resize(struct pb_tract *tract, size_t length)
{
	size_t old = pb_load(&tract->length);

	if (length > old) {
		if (!pb_tract_is_open(tract) || !is_free(tract->after) ||
		    old + pb_load(&tract->after->length) < length)
			return false;
		tract->pages->taken += pb_load(&tract->after->length);
		bin_remove(tract->pages->bins, tract->after);
		merge(tract);
	}
	if (length < pb_load(&tract->length))
		release(split(tract, length));
	return true;
}

struct pb_tract *pb_tracts_open(struct pb_pages *pages, struct pb_bins *bins)
{
	pages->bins = bins;
	pages->open = true;
	bin_insert(bins, new_tract(pages, pages->base, pages->count));
	return pages->tracts;
}

void pb_tracts_move(struct pb_pages *pages, struct pb_bins *bins)
{
	for (struct pb_tract *tract = pages->tracts; tract; tract = tract->after) {
		if (!is_free(tract))
			continue;
		bin_remove(pages->bins, tract);
		if (bins)
			bin_insert(bins, tract);
		else
			tract->status = PB_TRACT_ASIDE;
	}
	pages->bins = bins;
	if (!bins)
		pages->open = false;
}

/* How many pages from the start of @tract on lie in units that are all open, or all aside. */
static size_t even_length(const struct pb_tract *tract)
{
	const struct pb_unit *units = tract->pages->units;
	size_t page = pb_tract_page(tract), end = page + pb_load(&tract->length);
	size_t unit = page / PB_UNIT_PAGES + 1;

	while (unit * PB_UNIT_PAGES < end && !units[unit].last == !units[unit - 1].last)
		unit++;
	return pb_min(unit * PB_UNIT_PAGES, end) - page;
}

void pb_tracts_sort(struct pb_pages *pages)
{
	for (struct pb_tract *at = pages->tracts; at; at = at->after) {
		uint8_t status = pb_tract_is_open(at) ? PB_TRACT_FREE : PB_TRACT_ASIDE;

		if (at->status == PB_TRACT_TAKEN)
			continue;
		if (is_free(at))
			bin_remove(pages->bins, at);
		if (even_length(at) < pb_load(&at->length))
			split(at, even_length(at))->status = PB_TRACT_ASIDE;
		if (at->before && at->before->status == status) {
			at = at->before;
			if (is_free(at))
				bin_remove(pages->bins, at);
			merge(at);
		}
		at->status = status;
		if (is_free(at))
			bin_insert(pages->bins, at);
	}
}
