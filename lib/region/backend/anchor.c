// SPDX-License-Identifier: MIT
/* Anchors and labels. */
#include <stdio.h>
#include <sys/mman.h>

#include "base/error.h"
#include "base/text.h"
#include "region/backend/hold.h"

void *pb_anchor(int fd)
{
	void *anchor = mmap(NULL, pb_page_size(), PROT_NONE, MAP_SHARED, fd, 0);

	pb_close(fd);
	if (anchor == MAP_FAILED)
		return NULL;
	/* A child inherits no pins and no locks. */
	if (!madvise(anchor, pb_page_size(), MADV_DONTFORK))
		return anchor;
	munmap(anchor, pb_page_size());
	return NULL;
}

void pb_anchor_drop(void *anchor)
{
	if (anchor)
		munmap(anchor, pb_page_size());
}

/* Few kernels are built to name anonymous memory, so an empty memfd carries the name. */
void *pb_label(const char *kind, uintptr_t start, size_t size, const char *name)
{
	char text[64 + PB_NAME_SIZE];
	int fd;

	snprintf(text, sizeof(text), "pinbuf-%s:%jx+%zx:%s", kind, (uintmax_t)start, size, name);
	fd = memfd_create(text, MFD_CLOEXEC);
	return fd < 0 ? NULL : pb_anchor(fd);
}
