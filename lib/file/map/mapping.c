// SPDX-License-Identifier: MIT
/* The pages of one mapping of a file. */
#include <sys/mman.h>

#include "base/addresses.h"
#include "file/map/mapping.h"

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
	/* Few pages of a private map are ever changed, so it may be larger than the machine. */
	int type = flags & PINBUF_FILE_MAP_SHARED ? MAP_SHARED : MAP_PRIVATE | MAP_NORESERVE;
	void *base = mmap(address, length, flags ? PROT_READ | PROT_WRITE : PROT_READ,
			  type | (address ? MAP_FIXED : 0), source->descriptor->fd, (off_t)offset);

	if (base != MAP_FAILED)
		return base;
	if (errno == ENOMEM)
		(void)fail_for_room(source, length);
	else
		pb_set_error(errno, "cannot map %s: %m; load it in read mode", source->name);
	return NULL;
}

int pb_mapping_open(struct pb_mapping *mapping, size_t length, size_t alignment)
{
	size_t extent = pb_max(length, mapping->room), page = pb_page_size();
	char *base;

	if (extent > length || alignment > page) {
		mapping->base = pb_reserve_aligned(extent, pb_max(alignment, page));
		if (!mapping->base)
			return fail_for_room(mapping->source, extent);
	}
	base = pb_map_pages(mapping->source, mapping->base, mapping->offset, length,
			    mapping->flags);
	if (!base) {
		int err = pb_errno();

		if (mapping->base)
			munmap(mapping->base, extent);
		return err;
	}
	mapping->base = base;
	mapping->length = length;
	return 0;
}

void pb_mapping_close(struct pb_mapping *mapping)
{
	munmap(mapping->base, pb_max(mapping->length, mapping->room));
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
