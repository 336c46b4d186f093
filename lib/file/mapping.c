// SPDX-License-Identifier: MIT
/* The pages of one mapping of a file. */
#include <sys/mman.h>

#include "file/mapping.h"

static int fail_to_map(const struct pb_file *source, size_t length)
{
	if (errno == ENOMEM)
		return pb_fail(
			ENOMEM,
			"no room to map %zu bytes of %s; load many ranges in one call, or raise vm.max_map_count or ulimit -v",
			length, source->name);
	return pb_fail(errno, "cannot map %s: %m; load it in read mode", source->name);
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
	(void)fail_to_map(source, length);
	return NULL;
}

static char *set_aside(void *address, size_t length, int placing)
{
	return mmap(address, length, PROT_NONE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | placing, -1, 0);
}

static int set_aside_aligned(struct pb_mapping *mapping, size_t length, size_t alignment)
{
	size_t slack = alignment - pb_page_size(), before, total;
	char *start = MAP_FAILED;

	errno = ENOMEM;
	if (!pb_add_overflows(length, slack, &total))
		start = set_aside(NULL, total, 0);
	if (start == MAP_FAILED)
		return fail_to_map(mapping->source, length);
	before = -(uintptr_t)start % alignment;
	mapping->base = start + before;
	if (before)
		munmap(start, before);
	if (slack > before)
		munmap(mapping->base + length, slack - before);
	return 0;
}

int pb_mapping_open(struct pb_mapping *mapping, size_t length, size_t alignment)
{
	size_t extent = pb_max(length, mapping->room), page = pb_page_size();
	char *base;

	if (extent > length || alignment > page) {
		int err = set_aside_aligned(mapping, extent, pb_max(alignment, page));

		if (err)
			return err;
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

static int take_addresses(const struct pb_mapping *mapping, char *address, size_t length)
{
	char *got = set_aside(address, length, MAP_FIXED_NOREPLACE);

	if (got == address)
		return 0;
	/* Emulators and old kernels take the address as a hint. */
	if (got != MAP_FAILED)
		munmap(got, length);
	return pb_fail(
		ENOMEM,
		"the addresses after the map of %s are taken; load it with map_room set to the size that it may reach",
		mapping->source->name);
}

int pb_mapping_extend(struct pb_mapping *mapping, size_t length)
{
	size_t ours = pb_max(mapping->length, mapping->room);

	if (length <= mapping->length)
		return 0;
	if (length > ours && take_addresses(mapping, mapping->base + ours, length - ours))
		return -ENOMEM;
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

/* At vm.max_map_count either step can fail. The pages then stay mapped, and in the books. */
void pb_mapping_retract(struct pb_mapping *mapping, size_t length)
{
	size_t kept = pb_max(length, mapping->room);

	if (mapping->length > kept) {
		if (munmap(mapping->base + kept, mapping->length - kept))
			return;
		mapping->length = kept;
	}
	if (mapping->length > length &&
	    set_aside(mapping->base + length, mapping->length - length, MAP_FIXED) != MAP_FAILED)
		mapping->length = length;
}
