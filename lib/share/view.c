// SPDX-License-Identifier: MIT
/* A copy-on-write view is no region, so no hook can register it. */
#include <string.h>

#include "base/advice.h"
#include "base/error.h"
#include "share/view.h"

#define READ_WRITE (PROT_READ | PROT_WRITE)

/* The module has mapped its regions privately only since 1.2. Both return as mmap() does. */
static char *copy_region(const struct pb_import *import, size_t offset, size_t size)
{
	char *source = mmap(NULL, import->size, PROT_READ, MAP_SHARED, import->fd, 0), *base;

	if (source == MAP_FAILED)
		return source;
	base = mmap(NULL, import->size, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (base != MAP_FAILED) {
		madvise(base, import->size, MADV_HUGEPAGE);
		memcpy(base + offset, source + offset, size);
	}
	munmap(source, import->size);
	return base;
}

static char *map_privately(const struct pb_import *import, size_t offset, size_t size)
{
	/* Few of its pages are ever written, so it may be larger than what is free. */
	char *base =
		mmap(NULL, import->size, PROT_READ, MAP_PRIVATE | MAP_NORESERVE, import->fd, 0);

	if (base == MAP_FAILED)
		return errno == EINVAL ? copy_region(import, offset, size) : base;
	/* Only now: under mlockall(), mmap() copies all that it maps of the module for writing. */
	if (mprotect(base, import->size, READ_WRITE)) {
		munmap(base, import->size);
		return MAP_FAILED;
	}
	/* The pages exist, so this only saves faults later. */
	madvise(base, import->size, MADV_POPULATE_READ);
	return base;
}

static void unmap(void *base, size_t size, void *context)
{
	munmap(base, size);
}

struct pinbuf *pb_private_view(const struct pb_import *import, size_t offset, size_t size,
			       bool inherited)
{
	char *base = map_privately(import, offset, size);
	struct pinbuf *whole = NULL, *part;

	if (base != MAP_FAILED && (inherited || !madvise(base, import->size, MADV_DONTFORK)))
		whole = pinbuf_wrap(base, import->size, unmap, NULL);
	else
		pb_set_error(
			errno,
			"cannot map a view of %ju bytes: %m; raise ulimit -v or vm.max_map_count",
			(uintmax_t)import->size);
	if (!whole) {
		if (base != MAP_FAILED)
			munmap(base, import->size);
		return NULL;
	}
	part = pinbuf_slice(whole, offset, size);
	pinbuf_unref(whole);
	return part;
}
