// SPDX-License-Identifier: MIT
/* Structs that start with struct_size. */
#include <string.h>

#include <pinbuf/pinbuf.h>

#include "base/error.h"
#include "base/sized.h"

/* No struct of ours will come near this: a larger size was never set. */
#define LARGEST_STRUCT 1024

#define END_OF(type, last) (offsetof(type, last) + sizeof(__typeof__(((type *)0)->last)))
/* clang-format off */
#define FIRST(name, last) { #name, END_OF(struct name, last), _Alignof(struct name) }
/* clang-format on */

/* The last field of each struct in its first release, for good. The most used comes first. */
static const struct {
	const char *name;
	size_t end, alignment;
} first_releases[] = {
	FIRST(pinbuf_info, heap),
	FIRST(pinbuf_allocator, context),
	FIRST(pinbuf_chunk, file_offset),
	FIRST(pinbuf_device_info, user_bytes),
	FIRST(pinbuf_engine, max_transfer),
	FIRST(pinbuf_file_report, transfers),
	FIRST(pinbuf_heap_opts, idle_limit),
	FIRST(pinbuf_hook_ops, flags),
	FIRST(pinbuf_load_opts, report),
	FIRST(pinbuf_map_info, flags),
	FIRST(pinbuf_opts, flags),
	FIRST(pinbuf_plan_opts, flags),
	FIRST(pinbuf_queue_opts, depth),
	FIRST(pinbuf_receive_opts, max_size),
	FIRST(pinbuf_region_info, flags),
	FIRST(pinbuf_region_opts, heap),
	FIRST(pinbuf_save_opts, report),
	FIRST(pinbuf_scratch_stats, pools),
	FIRST(pinbuf_send_opts, tag),
	FIRST(pinbuf_settings, scratch_limit),
	FIRST(pinbuf_side, region_size),
	FIRST(pinbuf_slots_info, held),
	FIRST(pinbuf_stats, failures),
	FIRST(pinbuf_stream_opts, heap),
	FIRST(pinbuf_submit_opts, after),
};

/* The size of the caller's struct. Ours, of @size bytes, is its first release if it is not listed. */
static size_t size_of(const void *theirs, size_t size, const char *name)
{
	if (*(const size_t *)theirs)
		return *(const size_t *)theirs;
	for (size_t i = 0; i < ARRAY_SIZE(first_releases); i++)
		if (!strcmp(first_releases[i].name, name))
			return pb_align_up(first_releases[i].end, first_releases[i].alignment);
	return size;
}

static bool all_zero(const char *bytes, size_t size)
{
	return !size || (!bytes[0] && !memcmp(bytes, bytes + 1, size - 1));
}

static int check_size(size_t given, const char *name)
{
	if (given < sizeof(size_t) || given > LARGEST_STRUCT)
		return pb_fail(EINVAL, "struct_size is %zu; set it to sizeof(struct %s)", given,
			       name);
	return 0;
}

int pb_sized_copy_in(void *ours, size_t size, const void *theirs, const char *name)
{
	size_t given;
	int err;

	memset(ours, 0, size);
	if (!theirs)
		return 0;
	given = size_of(theirs, size, name);
	err = check_size(given, name);
	if (err)
		return err;
	if (given > size && !all_zero((const char *)theirs + size, given - size))
		return pb_fail(
			EINVAL,
			"struct %s sets fields that this libpinbuf lacks; upgrade it, or leave them zero",
			name);
	memcpy(ours, theirs, pb_min(given, size));
	return 0;
}

int pb_sized_copy_out(void *theirs, const void *ours, size_t size, const char *name)
{
	size_t given;
	int err;

	if (!theirs)
		return pb_fail(EINVAL, "the result is NULL; pass a struct %s", name);
	given = size_of(theirs, size, name);
	err = check_size(given, name);
	if (err)
		return err;
	memset(theirs, 0, given);
	memcpy(theirs, ours, pb_min(given, size));
	*(size_t *)theirs = given;
	return 0;
}
