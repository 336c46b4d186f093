// SPDX-License-Identifier: MIT
/* The pages of one mapping of a file. */
#include <sys/mman.h>

#include "alloc/alloc.h"
#include "base/addresses.h"
#include "file/map/mapping.h"
#include "file/options.h"

static int fail_for_room(const struct pb_file *source, size_t length)
{
	return pb_fail(
		ENOMEM,
		"no room to map %zu bytes of %s; load many ranges in one call, or raise vm.max_map_count or ulimit -v",
		length, source->name);
}

void *pb_map_pages(const struct pb_file *source, void *address, uint64_t offset, size_t length,
		   uint64_t flags)
{
	/* The module pins only shared mappings, since the kernel would copy the pages of others. */
	bool shared = (flags & PINBUF_FILE_MAP_SHARED) || flags == PINBUF_FILE_PIN;
	/* Few pages of a private map are ever changed, so it may be larger than the machine. */
	int type = shared ? MAP_SHARED : MAP_PRIVATE | MAP_NORESERVE;
	void *base = mmap(address, length, PROT_READ | (flags & PB_MAP_FLAGS ? PROT_WRITE : 0),
			  type | (address ? MAP_FIXED : 0), source->descriptor->fd, (off_t)offset);

	if (base != MAP_FAILED)
		return base;
	if (errno == ENOMEM)
		(void)fail_for_room(source, length);
	else
		pb_set_error(errno, "cannot map %s: %m; load it in read mode", source->name);
	return NULL;
}

struct pb_mapping pb_mapping_for(struct pb_file *source, struct pinbuf_file_range span,
				 const struct pinbuf_load_opts *opts)
{
	size_t room = pb_min(opts->map_room, INT64_MAX);

	return (struct pb_mapping){
		.source = source,
		.flags = opts->flags & (PB_MAP_FLAGS | PINBUF_FILE_PIN),
		.offset = pb_align_down(span.offset, pb_page_size()),
		.length = pb_map_length(span.offset, span.size),
		.room = room ? pb_map_length(span.offset, room) : 0,
	};
}

int pb_mapping_open(struct pb_mapping *mapping, size_t alignment, size_t phase)
{
	size_t length = mapping->length, reach = pb_max(length, mapping->room);
	char *base;

	if (reach > length || alignment > pb_page_size()) {
		base = pb_reserve_aligned(phase + reach, pb_max(alignment, pb_page_size()));
		if (!base)
			return fail_for_room(mapping->source, reach);
		if (phase)
			munmap(base, phase);
		mapping->base = base + phase;
	}
	base = pb_map_pages(mapping->source, mapping->base, mapping->offset, length,
			    mapping->flags);
	if (!base) {
		int err = pb_errno();

		if (mapping->base)
			munmap(mapping->base, reach);
		return err;
	}
	mapping->base = base;
	return 0;
}

void pb_mapping_close(struct pb_mapping *mapping)
{
	if (mapping->span) {
		pb_block_count(mapping->span->heap, mapping->length, false);
		pb_span_release(mapping->span);
	} else if (mapping->region) {
		pb_region_destroy(mapping->region);
	} else {
		munmap(mapping->base, pb_max(mapping->length, mapping->room));
	}
}

int pb_mapping_extend(struct pb_mapping *mapping, size_t length)
{
	size_t ours = pb_max(mapping->length, mapping->room);

	if (length <= mapping->length)
		return 0;
	if (length > ours && !pb_reserve_at(mapping->base + ours, length - ours))
		return pb_fail(
			ENOMEM,
			"the addresses after the map of %s are taken; load it with map_room set to the size that it may reach",
			mapping->source->name);
	if (!pb_map_pages(mapping->source, mapping->base + mapping->length,
			  mapping->offset + mapping->length, length - mapping->length,
			  mapping->flags)) {
		int err = pb_errno();

		if (length > ours)
			munmap(mapping->base + ours, length - ours);
		return err;
	}
	mapping->length = length;
	return 0;
}

/* At vm.max_map_count either step can fail. The pages then stay mapped, and on record. */
void pb_mapping_retract(struct pb_mapping *mapping, size_t length)
{
	size_t kept = pb_max(length, mapping->room);

	if (mapping->length > kept) {
		if (munmap(mapping->base + kept, mapping->length - kept))
			return;
		mapping->length = kept;
	}
	if (mapping->length > length &&
	    pb_reserve_over(mapping->base + length, mapping->length - length))
		mapping->length = length;
}
