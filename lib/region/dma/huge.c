// SPDX-License-Identifier: MIT
/* How much of a range is mapped by huge entries, as the kernel reports it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <pinbuf/region.h>

#include "base/error.h"

static uint64_t huge_bytes_on(const char *line)
{
	static const char *const keys[] = { "AnonHugePages:", "ShmemPmdMapped:", "FilePmdMapped:",
					    "Shared_Hugetlb:", "Private_Hugetlb:" };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (!strncmp(line, keys[i], strlen(keys[i])))
			return strtoull(line + strlen(keys[i]), NULL, 10) * PB_KIB;
	return 0;
}

int pinbuf_huge_bytes(const void *ptr, size_t size, size_t *bytes)
{
	uintptr_t start = (uintptr_t)ptr, end;
	size_t capacity = 0, overlap = 0, length = 1;
	char *line = NULL;
	FILE *smaps;
	int err = 0;

	if (!bytes || pb_add_overflows(start, size, &end))
		return pb_fail(EINVAL, "the range overflows or the result is NULL; check both");
	smaps = fopen("/proc/self/smaps", "re");
	if (!smaps)
		return pb_fail(errno, "cannot open /proc/self/smaps: %m; mount /proc");

	*bytes = 0;
	while (getline(&line, &capacity, smaps) > 0) {
		char *rest;
		uintptr_t from = strtoul(line, &rest, 16);

		if (*rest == '-') {
			uintptr_t to = strtoul(rest + 1, NULL, 16);

			length = to - from;
			overlap = from < end && to > start ? pb_min(to, end) - pb_max(from, start) :
							     0;
		} else if (overlap) {
			*bytes += (size_t)((double)huge_bytes_on(line) / (double)length *
						   (double)overlap +
					   0.5);
		}
	}
	if (!feof(smaps))
		err = pb_fail(errno, "cannot read /proc/self/smaps: %m; try again");
	free(line);
	fclose(smaps);
	return err;
}
