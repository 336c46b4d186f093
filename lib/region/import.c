// SPDX-License-Identifier: MIT
/* Regions that cross processes: descriptors going out, and descriptors coming in. */
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <linux/magic.h>
#include <linux/pinbuf.h>

#include "base/error.h"
#include "base/figures.h"
#include "region/backend/backend.h"
#include "region/fill/fill.h"
#include "region/import.h"

#define SIZE_SEALS (F_SEAL_SHRINK | F_SEAL_GROW)
#define WRITE_SEALS (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE)

static int refuse(int fd, const char *fault)
{
	return pb_fail(EBADF, "descriptor %d %s; get one from pinbuf_share_fd() or pinbuf_send()",
		       fd, fault);
}

static int inspect_module_region(struct pb_import *import)
{
	struct pinbuf_ioc_info info = { .struct_size = sizeof(info) };

	if (ioctl(import->fd, PINBUF_IOC_INFO, &info) || (info.state & PINBUF_STATE_PIN))
		return refuse(import->fd, "is not a region");
	import->backend = PINBUF_BACKEND_DEVICE;
	import->identity = info.id;
	import->size = info.size;
	import->read_only = info.state & PINBUF_STATE_READ_ONLY;
	return 0;
}

static int inspect_memfd(struct pb_import *import)
{
	int mode = fcntl(import->fd, F_GETFL) & O_ACCMODE;
	int seals = fcntl(import->fd, F_GET_SEALS);
	struct stat status;

	/* The size is read after the seals, so it is final, and no access can raise SIGBUS. */
	if (seals < 0 || (seals & SIZE_SEALS) != SIZE_SEALS || fstat(import->fd, &status))
		return refuse(import->fd, "lacks F_SEAL_SHRINK or F_SEAL_GROW");
	if (mode != O_RDWR && mode != O_RDONLY)
		return refuse(import->fd, "cannot be read");
	if (!status.st_size || (uint64_t)status.st_size % pb_page_size())
		return refuse(import->fd, "does not hold whole pages");
	/* A terabyte of holes costs its sender nothing, and locking would fill them. */
	if (status.st_blocks < status.st_size / S_BLKSIZE)
		return refuse(import->fd, "has holes");

	import->backend = PINBUF_BACKEND_FALLBACK;
	import->identity = status.st_ino;
	import->size = (uint64_t)status.st_size;
	import->read_only = mode == O_RDONLY || (seals & WRITE_SEALS);
	return 0;
}

int pb_import_inspect(struct pb_import *import, int fd)
{
	struct statfs filesystem;

	*import = (struct pb_import){ .fd = fd };
	if (fstatfs(fd, &filesystem))
		return refuse(fd, "is not open");
	/* To some other driver, our ioctl's number could mean anything. */
	if (filesystem.f_type == PINBUF_FS_MAGIC)
		return inspect_module_region(import);
	if (filesystem.f_type == TMPFS_MAGIC)
		return inspect_memfd(import);
	return refuse(fd, "is neither a region nor a memfd");
}

static int descriptor_or_fail(int fd)
{
	if (fd >= 0)
		return fd;
	return pb_fail(errno, "cannot make a descriptor of a region: %m; %s",
		       errno == ENOENT ? "mount /proc" :
		       errno == EMFILE ? "close some, or raise \"ulimit -n\"" :
					 "leave the library's descriptors open");
}

static int duplicate(int fd)
{
	return descriptor_or_fail(fcntl(fd, F_DUPFD_CLOEXEC, 0));
}

static int map_import(struct pb_region *region, const struct pb_import *import, bool hook_pins)
{
	/* As well aligned as anything in it can be. */
	size_t alignment = pb_min((size_t)1 << pb_log2(region->size), pb_huge_size());
	int protection = import->read_only ? PROT_READ : PROT_READ | PROT_WRITE;
	int err;

	if (region->style.flags & PINBUF_REGION_SHAREABLE) {
		region->fd = duplicate(import->fd);
		if (region->fd < 0)
			return region->fd;
	}
	err = pb_region_map(region, import->fd, alignment, protection);
	if (err)
		return err;

	region->backing.by_module = import->backend == PINBUF_BACKEND_DEVICE;
	if (!region->backing.by_module && !hook_pins) {
		struct pb_choice choice;

		err = pb_choose(&choice, PB_FOR_MEMFD);
		if (err)
			return err;
		err = pb_adopt_memfd(&choice, region);
		pb_choice_end(&choice);
	}
	/* The pages exist, so this only saves faults later. Locking has done it already. */
	if (!err && !region->backing.mlocked)
		madvise(region->base, region->size, MADV_POPULATE_READ);
	return err;
}

struct pb_region *pb_region_import(const struct pb_import *import, unsigned int flags,
				   bool hook_pins)
{
	struct pb_region *region = pb_zalloc(sizeof(*region));

	if (!region)
		return NULL;
	region->size = (size_t)import->size;
	region->style.memory = PINBUF_MEMORY_SHARED;
	region->style.flags = flags | (import->read_only ? PINBUF_REGION_READ_ONLY : 0);
	region->backend = import->backend;
	region->fd = -1;
	pb_store(&region->identity, import->identity);
	return pb_region_finish(region, map_import(region, import, hook_pins));
}

static bool is_of_same_kind(const struct pb_region *region, const struct pb_import *import)
{
	return (region->backend == PINBUF_BACKEND_DEVICE) ==
		       (import->backend == PINBUF_BACKEND_DEVICE) &&
	       pb_region_period(region) == import->size;
}

bool pb_region_matches(const struct pb_region *region, const struct pb_import *import)
{
	return import->identity && pb_load(&region->identity) == import->identity &&
	       is_of_same_kind(region, import) &&
	       !!(region->style.flags & PINBUF_REGION_READ_ONLY) == import->read_only;
}

int pb_region_reopen(const struct pb_region *region)
{
	struct pinbuf_ioc_read_only request = { .struct_size = sizeof(request) };

	if (region->backend == PINBUF_BACKEND_DEVICE)
		return descriptor_or_fail(ioctl(region->fd, PINBUF_IOC_READ_ONLY, &request));
	return descriptor_or_fail(open(pb_fd_path(region->fd).text, O_RDONLY | O_CLOEXEC));
}

/* An O_RDONLY descriptor would not do: anyone can reopen a memfd for writing through /proc. */
static int seal_and_duplicate(const struct pb_region *region)
{
	int fd = duplicate(region->fd);

	if (fd < 0 || !fcntl(fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE))
		return fd;
	pb_close(fd);
	return pb_fail(
		EPERM,
		"the region takes no more seals, so it cannot be made read-only; copy it to a new one");
}

/* Also notes the region's identity, so that it is known if it comes back. */
static int inspect_own(struct pb_region *region, struct pb_import *own)
{
	uint64_t known = pb_load(&region->identity);

	if (pb_import_inspect(own, region->fd) || !is_of_same_kind(region, own) ||
	    (known && own->identity != known))
		return pb_fail(
			EBADF,
			"descriptor %d no longer stands for the whole region; leave the library's descriptors open, and punch no holes",
			region->fd);
	pb_store(&region->identity, own->identity);
	return 0;
}

int pb_region_share(struct pb_region *region, bool read_only)
{
	struct pb_import own;
	int err = inspect_own(region, &own);

	if (err)
		return err;
	if (own.read_only && !read_only)
		return pb_fail(
			EPERM,
			"the region was sealed when it was shared read-only; pass PINBUF_SHARE_READ_ONLY, or share with writers first");
	if (own.read_only == read_only)
		return duplicate(region->fd);
	if (region->backend == PINBUF_BACKEND_DEVICE)
		return pb_region_reopen(region);
	return seal_and_duplicate(region);
}
