// SPDX-License-Identifier: MIT
/* What smaps and numa_maps say about the fallback's memory. They count by mapping, not by region. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "../array.h"
#include "list.h"
#include "../procfs.h"

struct mapping {
	uint64_t start, end, huge;
	bool locked;
	int node;
};

/* In the order of their addresses. */
struct mappings {
	struct mapping *items;
	size_t count;
};

static void read_detail(struct mapping *mapping, const char *line)
{
	if (!strncmp(line, "AnonHugePages:", 14) || !strncmp(line, "ShmemPmdMapped:", 15))
		mapping->huge += strtoull(strchr(line, ':') + 1, NULL, 10) << 10;
	else if (!strncmp(line, "VmFlags:", 8))
		mapping->locked = strstr(line, " lo");
}

static void read_smaps(int process, struct mappings *all)
{
	FILE *smaps = open_in(process, "smaps");
	size_t capacity = 0;
	char *line = NULL;

	if (!smaps)
		return;
	while (getline(&line, &capacity, smaps) > 0) {
		char *rest;
		uint64_t start = strtoull(line, &rest, 16);

		if (*rest == '-') {
			all->items = grow_array(all->items, all->count, sizeof(*all->items));
			all->items[all->count++] = (struct mapping){
				.start = start,
				.end = strtoull(rest + 1, NULL, 16),
				.node = NO_NODE,
			};
		} else if (all->count) {
			read_detail(&all->items[all->count - 1], line);
		}
	}
	free(line);
	fclose(smaps);
}

/* The index of the first mapping that ends after @address. */
static size_t first_from(const struct mappings *all, uint64_t address)
{
	size_t low = 0, high = all->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (all->items[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* From words such as " N0=512". The spaces of a file's name are escaped there. */
static int only_node(const char *line)
{
	const char *word = strstr(line, " N");

	return word && !strstr(word + 1, " N") ? (int)strtol(word + 2, NULL, 10) : NO_NODE;
}

static void read_nodes(int process, struct mappings *all)
{
	FILE *numa_maps = open_in(process, "numa_maps");
	size_t capacity = 0;
	char *line = NULL;

	if (!numa_maps) {
		/* A kernel without NUMA has node 0 alone. */
		for (size_t i = 0; errno == ENOENT && i < all->count; i++)
			all->items[i].node = 0;
		return;
	}
	while (getline(&line, &capacity, numa_maps) > 0) {
		uint64_t start = strtoull(line, NULL, 16);
		size_t i = first_from(all, start);

		if (i < all->count && all->items[i].start == start)
			all->items[i].node = only_node(line);
	}
	free(line);
	fclose(numa_maps);
}

static void measure(struct holding *holding, const struct mappings *all)
{
	uint64_t start = holding->address, end = start + holding->size, locked = 0;
	size_t first = first_from(all, start);

	for (size_t i = first; i < all->count && all->items[i].start < end; i++) {
		const struct mapping *mapping = &all->items[i];
		uint64_t overlap = (mapping->end < end ? mapping->end : end) -
				   (mapping->start > start ? mapping->start : start);
		double share = (double)overlap / (double)(mapping->end - mapping->start);

		holding->huge += (uint64_t)((double)mapping->huge * share + 0.5);
		holding->node =
			i == first || holding->node == mapping->node ? mapping->node : NO_NODE;
		locked += mapping->locked ? overlap : 0;
	}
	if (holding->backend == PINBUF_BACKEND_URING)
		holding->guarantee = PINBUF_PINNED;
	else
		holding->guarantee = locked == holding->size ? PINBUF_LOCKED : PINBUF_PAGEABLE;
}

void measure_fallback(int process, struct holdings *holdings)
{
	struct mappings all = { 0 };
	bool read = false;

	for (size_t i = 0; i < holdings->count; i++) {
		if (!holdings->items[i].address)
			continue;
		/* These two walk every page table of the process, so only on need. */
		if (!read) {
			read_smaps(process, &all);
			read_nodes(process, &all);
			read = true;
		}
		measure(&holdings->items[i], &all);
	}
	free(all.items);
}
