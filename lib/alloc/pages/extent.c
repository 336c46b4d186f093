// SPDX-License-Identifier: MIT
/* Cutting and merging extents, and the bins of the free ones. */
#include "alloc/pages/extent.h"

static void bin_insert(struct pb_bins *bins, struct pb_extent *extent)
{
	size_t bin = pb_bin_of(pb_load(&extent->length));

	extent->status = PB_EXTENT_FREE;
	extent->prev = NULL;
	extent->next = bins->first[bin];
	if (extent->next)
		extent->next->prev = extent;
	bins->first[bin] = extent;
	pb_store(&bins->used_bins[bin / 64],
		 pb_load(&bins->used_bins[bin / 64]) | 1ULL << bin % 64);
	pb_store(&bins->used_words, pb_load(&bins->used_words) | 1U << bin / 64);
}

static void bin_remove(struct pb_bins *bins, const struct pb_extent *extent)
{
	size_t bin = pb_bin_of(pb_load(&extent->length));
	uint64_t used;

	if (extent->next)
		extent->next->prev = extent->prev;
	if (extent->prev) {
		extent->prev->next = extent->next;
		return;
	}
	bins->first[bin] = extent->next;
	used = pb_load(&bins->used_bins[bin / 64]) & ~((uint64_t)!extent->next << bin % 64);
	pb_store(&bins->used_bins[bin / 64], used);
	pb_store(&bins->used_words, pb_load(&bins->used_words) & ~((uint32_t)!used << bin / 64));
}

/* The first bin from @bin on that has an extent, or PB_BINS. */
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

static size_t pages_to_align(const struct pb_extent *extent, size_t alignment)
{
	return (-(uintptr_t)pb_load(&extent->base) & (alignment - 1)) / PB_PAGE;
}

struct pb_extent *pb_extent_find(const struct pb_bins *bins, size_t length, size_t alignment,
				 size_t patience)
{
	for (size_t bin = next_bin(bins, pb_bin_of(length)); bin < PB_BINS;
	     bin = next_bin(bins, bin + 1)) {
		struct pb_extent *extent = bins->first[bin];

		for (size_t tried = 0; extent && tried < patience; tried++, extent = extent->next)
			if (pb_load(&extent->length) >= length + pages_to_align(extent, alignment))
				return extent;
	}
	return NULL;
}

/* It cannot fail, as there is room for a record for each page. */
static struct pb_extent *new_extent(struct pb_pages *pages, char *base, size_t length)
{
	struct pb_extent *extent = pages->spare_extent;

	if (extent)
		pages->spare_extent = extent->next;
	else
		extent = &pages->extents[pages->extents_made++];
	pb_store(&extent->base, base);
	pb_store(&extent->length, (uint32_t)length);
	extent->pages = pages;
	return extent;
}

/* Leaves @length pages to @extent, and returns the rest. Neither is in a bin. */
static struct pb_extent *split(struct pb_extent *extent, size_t length)
{
	struct pb_extent *rest =
		new_extent(extent->pages, pb_load(&extent->base) + length * PB_PAGE,
			   pb_load(&extent->length) - length);

	pb_store(&extent->length, (uint32_t)length);
	rest->before = extent;
	rest->after = extent->after;
	if (rest->after)
		rest->after->before = rest;
	extent->after = rest;
	return rest;
}

/* Adds the extent after @extent to it. Neither is in a bin. */
static void merge(struct pb_extent *extent)
{
	struct pb_extent *rest = extent->after;

	pb_store(&extent->length, pb_load(&extent->length) + pb_load(&rest->length));
	extent->after = rest->after;
	if (extent->after)
		extent->after->before = extent;
	rest->next = extent->pages->spare_extent;
	extent->pages->spare_extent = rest;
}

static bool is_free(const struct pb_extent *extent)
{
	return extent && extent->status == PB_EXTENT_FREE;
}

static void flip_start(const struct pb_extent *extent)
{
	size_t page = pb_extent_page(extent);
	_Atomic(uint64_t) *word = &extent->pages->starts[page / 64];

	pb_store(word, pb_load(word) ^ 1ULL << page % 64);
}

struct pb_extent *pb_extent_take(struct pb_extent *extent, size_t length, size_t alignment)
{
	size_t padding = pages_to_align(extent, alignment);
	struct pb_pages *pages = extent->pages;

	/* Both stores will miss the cache, and the next atomic step waits for them: start now. */
	__builtin_prefetch(pb_load(&extent->base), 1);
	__builtin_prefetch(pb_page_at(pb_load(&extent->base)), 1);
	bin_remove(pages->bins, extent);
	if (unlikely(padding)) {
		extent = split(extent, padding);
		bin_insert(pages->bins, extent->before);
	}
	if (pb_load(&extent->length) > length)
		bin_insert(pages->bins, split(extent, length));
	extent->status = PB_EXTENT_TAKEN;
	pages->taken += pb_load(&extent->length);
	flip_start(extent);
	pb_extent_mark(extent, pages->cache);
	return extent;
}

static void release(struct pb_extent *extent)
{
	struct pb_bins *bins = extent->pages->bins;

	extent->pages->taken -= pb_load(&extent->length);
	if (unlikely(!pb_extent_is_open(extent))) {
		extent->status = PB_EXTENT_ASIDE;
		return;
	}
	if (is_free(extent->after)) {
		bin_remove(bins, extent->after);
		merge(extent);
	}
	if (is_free(extent->before)) {
		extent = extent->before;
		bin_remove(bins, extent);
		merge(extent);
	}
	bin_insert(bins, extent);
}

void pb_extent_give(struct pb_extent *extent)
{
	pb_set_entries(pb_load(&extent->base), 1, 0);
	flip_start(extent);
	release(extent);
}

bool pb_extent_resize(struct pb_extent *extent, size_t length)
{
	size_t old = pb_load(&extent->length);

	if (length > old) {
		if (!pb_extent_is_open(extent) || !is_free(extent->after) ||
		    old + pb_load(&extent->after->length) < length)
			return false;
		extent->pages->taken += pb_load(&extent->after->length);
		bin_remove(extent->pages->bins, extent->after);
		merge(extent);
	}
	if (length < pb_load(&extent->length))
		release(split(extent, length));
	return true;
}

struct pb_extent *pb_extents_open(struct pb_pages *pages, struct pb_bins *bins)
{
	pages->bins = bins;
	pages->open = true;
	bin_insert(bins, new_extent(pages, pages->base, pages->count));
	return pages->extents;
}

void pb_extents_move(struct pb_pages *pages, struct pb_bins *bins)
{
	for (struct pb_extent *extent = pages->extents; extent; extent = extent->after) {
		if (!is_free(extent))
			continue;
		bin_remove(pages->bins, extent);
		if (bins)
			bin_insert(bins, extent);
		else
			extent->status = PB_EXTENT_ASIDE;
	}
	pages->bins = bins;
	if (!bins)
		pages->open = false;
}

/* How many pages from the start of @extent on lie in units that are all open, or all aside. */
static size_t even_length(const struct pb_extent *extent)
{
	const struct pb_unit *units = extent->pages->units;
	size_t page = pb_extent_page(extent), end = page + pb_load(&extent->length);
	size_t unit = page / PB_UNIT_PAGES + 1;

	while (unit * PB_UNIT_PAGES < end && !units[unit].last == !units[unit - 1].last)
		unit++;
	return pb_min(unit * PB_UNIT_PAGES, end) - page;
}

void pb_extents_sort(struct pb_pages *pages)
{
	for (struct pb_extent *at = pages->extents; at; at = at->after) {
		uint8_t status = pb_extent_is_open(at) ? PB_EXTENT_FREE : PB_EXTENT_ASIDE;

		if (at->status == PB_EXTENT_TAKEN)
			continue;
		if (is_free(at))
			bin_remove(pages->bins, at);
		if (even_length(at) < pb_load(&at->length))
			split(at, even_length(at))->status = PB_EXTENT_ASIDE;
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
