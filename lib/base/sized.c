// SPDX-License-Identifier: MIT
/* Structs that start with struct_size. */
#include <string.h>

#include "base/error.h"
#include "base/sized.h"

/* No struct of ours will come near this: a larger size was never set. */
#define LARGEST_STRUCT 1024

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
	given = *(const size_t *)theirs;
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
	given = *(const size_t *)theirs;
	err = check_size(given, name);
	if (err)
		return err;
	memset(theirs, 0, given);
	memcpy(theirs, ours, pb_min(given, size));
	*(size_t *)theirs = given;
	return 0;
}
