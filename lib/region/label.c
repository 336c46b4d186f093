// SPDX-License-Identifier: MIT
/*
 * Few kernels are built to name anonymous memory. So a label is an inaccessible mapping of an empty
 * memfd, whose name in /proc/PID/maps says where the memory is.
 */
#include <stdio.h>
#include <sys/mman.h>

#include "base/text.h"
#include "base/util.h"
#include "region/label.h"

void *pb_label(const char *kind, uintptr_t start, size_t size, const char *name)
{
	char text[64 + PB_NAME_SIZE];
	void *label;
	int fd;

	snprintf(text, sizeof(text), "pinbuf-%s:%jx+%zx:%s", kind, (uintmax_t)start, size, name);
	fd = memfd_create(text, MFD_CLOEXEC);
	if (fd < 0)
		return NULL;
	label = mmap(NULL, pb_page_size(), PROT_NONE, MAP_PRIVATE, fd, 0);
	close(fd);
	if (label == MAP_FAILED)
		return NULL;
	/* A child inherits no locks. */
	madvise(label, pb_page_size(), MADV_DONTFORK);
	return label;
}
