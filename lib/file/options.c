// SPDX-License-Identifier: MIT
/* Checking what callers pass. */
#include <inttypes.h>

#include "alloc/alloc.h"
#include "base/error.h"
#include "base/sized.h"
#include "file/options.h"

int pb_check_alignment(size_t alignment)
{
	return pb_pick_alignment(alignment, 0) ? 0 : -EINVAL;
}

int pb_check_range_list(const void *list, size_t count)
{
	if (count > PINBUF_MAX_FILE_RANGES)
		return pb_fail(
			E2BIG,
			"%zu ranges are more than PINBUF_MAX_FILE_RANGES (%d); split the list over several calls",
			count, PINBUF_MAX_FILE_RANGES);
	if (count && !list)
		return pb_fail(EINVAL, "a list is NULL; pass an array of %zu", count);
	return 0;
}

int pb_check_flags(enum pinbuf_file_mode mode, uint64_t flags, uint64_t known)
{
	if (flags & ~known)
		return pb_fail(EINVAL,
			       "flags %#" PRIx64 " mean nothing to this call or mode; drop them",
			       flags & ~known);
	if ((flags & PINBUF_FILE_MUST_BE_DIRECT) && mode != PINBUF_FILE_DIRECT)
		return pb_fail(
			EINVAL,
			"PINBUF_FILE_MUST_BE_DIRECT is set without its mode; set PINBUF_FILE_DIRECT too");
	return 0;
}

int pb_check_reading(enum pinbuf_file_mode mode, uint64_t flags)
{
	if (mode != PINBUF_FILE_READ && mode != PINBUF_FILE_DIRECT && mode != PINBUF_FILE_AUTO)
		return pb_fail(
			EINVAL,
			"mode %d does not suit this call; use PINBUF_FILE_READ, PINBUF_FILE_DIRECT or PINBUF_FILE_AUTO",
			(int)mode);
	return pb_check_flags(mode, flags, PB_READ_FLAGS);
}

int pb_check_direct_reads(size_t depth, size_t read_size)
{
	if (depth > PINBUF_MAX_READ_DEPTH)
		return pb_fail(EINVAL, "the depth is %zu; pass at most PINBUF_MAX_READ_DEPTH (%d)",
			       depth, PINBUF_MAX_READ_DEPTH);
	if (read_size > PINBUF_MAX_READ_SIZE)
		return pb_fail(EINVAL, "read_size is %zu; pass at most PINBUF_MAX_READ_SIZE (%d)",
			       read_size, PINBUF_MAX_READ_SIZE);
	return 0;
}

static int check_modes(const struct pinbuf_load_opts *opts)
{
	if ((unsigned int)opts->mode > PINBUF_FILE_AUTO)
		return pb_fail(EINVAL, "the mode is %d; pass one of enum pinbuf_file_mode",
			       (int)opts->mode);
	if ((unsigned int)opts->lazy_mode > PINBUF_FILE_MAP)
		return pb_fail(EINVAL, "lazy_mode is %d; pass the mode for read, direct or map",
			       (int)opts->lazy_mode);
	if (opts->lazy_mode && opts->mode != PINBUF_FILE_LAZY)
		return pb_fail(EINVAL,
			       "lazy_mode is set without its mode; set PINBUF_FILE_LAZY too");
	if (opts->map_room && opts->mode != PINBUF_FILE_MAP)
		return pb_fail(EINVAL, "map_room is set without its mode; set PINBUF_FILE_MAP too");
	if ((opts->flags & PINBUF_FILE_PIN) && (opts->mode != PINBUF_FILE_MAP || opts->map_room ||
						(opts->flags & PINBUF_FILE_MAP_SHARED)))
		return pb_fail(
			EINVAL,
			"PINBUF_FILE_PIN is for a map that neither grows nor writes to its file; set PINBUF_FILE_MAP, without map_room and PINBUF_FILE_MAP_SHARED");
	if ((opts->flags & PB_MAP_FLAGS) == PB_MAP_FLAGS)
		return pb_fail(EINVAL, "a map cannot be both private and shared; drop one flag");
	return 0;
}

int pb_load_opts(struct pinbuf_load_opts *ours, const struct pinbuf_load_opts *theirs)
{
	enum pinbuf_file_mode mode;
	int err;

	err = pb_sized_in(ours, theirs, "pinbuf_load_opts");
	if (!err)
		err = check_modes(ours);
	if (!err)
		err = pb_check_alignment(ours->alignment);
	if (!err)
		err = pb_check_direct_reads(ours->depth, ours->read_size);
	if (err)
		return err;
	if (!ours->unsized_limit)
		ours->unsized_limit = PINBUF_UNSIZED_LIMIT;
	mode = pb_final_mode(ours);
	return pb_check_flags(
		mode, ours->flags,
		PB_READ_FLAGS | (mode == PINBUF_FILE_MAP ? PB_MAP_FLAGS | PINBUF_FILE_PIN : 0));
}
