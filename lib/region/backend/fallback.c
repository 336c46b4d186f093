// SPDX-License-Identifier: MIT
/* Without the module: memfd or anonymous memory under mlock(), which io_uring may pin as well. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/error.h"
#include "base/figures.h"
#include "region/backend/anchor.h"
#include "region/backend/backend.h"
#include "region/backend/mlock.h"
#include "region/backend/remedy.h"
#include "region/backend/uring.h"
#include "region/fill/fill.h"
#include "region/fill/mapping.h"

static int open_memfd(struct pb_region *region)
{
	char name[sizeof("pinbuf:") + PB_NAME_SIZE];
	struct rlimit limit;

	/* Past this limit, ftruncate() would kill the process with SIGXFSZ. */
	if (!getrlimit(RLIMIT_FSIZE, &limit) && region->size > limit.rlim_cur)
		return pb_fail(
			ENOMEM,
			"a shared region of %zu bytes exceeds RLIMIT_FSIZE of %ju; raise it with \"ulimit -f\"",
			region->size, (uintmax_t)limit.rlim_cur);

	snprintf(name, sizeof(name), "pinbuf:%s", region->style.name);
	region->fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (region->fd < 0 || ftruncate(region->fd, (off_t)region->size) ||
	    fcntl(region->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW))
		return pb_fail(
			errno,
			"cannot make a memfd of %zu bytes: %m; close some descriptors, raise \"ulimit -n\", or use private memory",
			region->size);
	return 0;
}

static void note_locked(struct pb_region *region)
{
	region->backing.mlocked = true;
	region->own_guarantee = PINBUF_LOCKED;
}

static int lock_region(const struct pb_source *source, struct pb_region *region)
{
	if (pb_mlock(region->base, region->size))
		return source->least == PINBUF_PAGEABLE ? 0 : pb_mlock_fail(region->size);
	note_locked(region);
	return 0;
}

/*
 * Locking comes first, so that a refusal is quick, and no page is swapped out meanwhile. But each
 * shared huge page is locked once it is there, for the reason given at pb_prepare_mlock().
 */
static int lock_and_populate(const struct pb_source *source, struct pb_region *region,
			     const struct pb_filler *filler)
{
	int err = pb_mlock_on_fault(region->base, region->size);
	bool lock_slices = !err && region->fd >= 0 && region->size >= pb_huge_size();

	if (source->least > PINBUF_PAGEABLE && (err == -ENOMEM || err == -EPERM))
		return pb_mlock_fail(region->size);
	if (lock_slices)
		pb_munlock(region->base, region->size);
	else if (!err)
		note_locked(region);
	err = pb_region_populate(region, filler, lock_slices);
	/* This also serves emulators, which lack mlock2(). */
	return err || region->backing.mlocked ? err : lock_region(source, region);
}

static int fallback_create(const struct pb_source *source, const struct pb_region_request *request,
			   struct pb_region *region)
{
	int err = 0;

	if (region->style.flags & PB_REGION_PHYSICAL_FLAGS)
		return pb_fail(
			EOPNOTSUPP,
			"only the module places pages physically; %s, and leave PINBUF_BACKEND unset",
			pb_remedy(PB_LOAD_MODULE));

	if (region->style.memory == PINBUF_MEMORY_SHARED)
		err = open_memfd(region);
	if (!err)
		err = pb_region_map(region, region->fd, request->alignment, PROT_READ | PROT_WRITE);
	if (!err)
		err = pb_region_bind(region);
	if (!err)
		err = request->hook_pins ? pb_region_populate(region, request->filler, false) :
					   lock_and_populate(source, region, request->filler);
	if (!err && region->style.memory == PINBUF_MEMORY_PRIVATE)
		region->anchor = pb_label("private", (uintptr_t)region->base, region->size,
					  region->style.name);
	return err;
}

static int fallback_adopt(const struct pb_source *source, struct pb_region *region)
{
	if (source->least == PINBUF_PINNED)
		return pb_fail(
			ENODEV,
			"this back end cannot pin a memfd for PINBUF_REQUIRE=pinned; let the sender use the module, or leave PINBUF_BACKEND unset");
	pb_prepare_mlock(region->base, region->size);
	return lock_region(source, region);
}

static int fallback_pin(const struct pb_source *source, struct pb_pin *pin)
{
	const struct pb_range *range = &pin->backing.range;
	int err = pb_pin_lock(pin);

	if (!err)
		pin->anchor = pb_label("pin", range->start, range->end - range->start, "in place");
	return err == -ENOMEM && source->least == PINBUF_PAGEABLE ? 0 : err;
}

static void fallback_narrow(const struct pb_source *source, struct pb_room *room)
{
	char text[PB_FIGURES_SIZE];
	struct rlimit limit;

	/* Tried, since CAP_IPC_LOCK lifts the limit, but not in a user namespace. */
	if (source->least == PINBUF_PAGEABLE || getrlimit(RLIMIT_MEMLOCK, &limit) ||
	    limit.rlim_cur >= SIZE_MAX / 2 || pb_may_mlock(limit.rlim_cur + pb_page_size()))
		return;
	pb_read_figures(text, "/proc/thread-self/status");
	pb_room_narrow(room, PB_LIMIT_MEMLOCK, limit.rlim_cur,
		       pb_figure(text, "VmLck:", 0) * PB_KIB, 0);
}

const struct pb_backend pb_fallback_backend = {
	.id = PINBUF_BACKEND_FALLBACK,
	.create = fallback_create,
	.adopt = fallback_adopt,
	.pin = fallback_pin,
	.narrow = fallback_narrow,
};

/* What could not be locked is past io_uring's limit too. Who accepts that takes the best there is. */
static int pin_locked(const struct pb_source *source, struct pb_backing *backing, void *start,
		      size_t size)
{
	int err = backing->mlocked ? pb_uring_pin(backing, start, size) : 0;

	return err == -ENOMEM && source->least == PINBUF_PAGEABLE ? 0 : err;
}

static int pin_region(const struct pb_source *source, struct pb_region *region)
{
	int err = pin_locked(source, &region->backing, region->base, region->size);

	if (region->backing.uring)
		region->own_guarantee = PINBUF_PINNED;
	return err;
}

static int uring_create(const struct pb_source *source, const struct pb_region_request *request,
			struct pb_region *region)
{
	int err = fallback_create(source, request, region);

	return err ? err : pin_region(source, region);
}

static int uring_adopt(const struct pb_source *source, struct pb_region *region)
{
	bool read_only = region->style.flags & PINBUF_REGION_READ_ONLY;
	int err;

	if (read_only && source->least == PINBUF_PINNED)
		return pb_fail(
			ENODEV,
			"io_uring pins only writable memory, so a read-only memfd cannot meet PINBUF_REQUIRE=pinned; let the sender use the module, or require only locked memory");
	pb_prepare_mlock(region->base, region->size);
	err = lock_region(source, region);
	return err || read_only ? err : pin_region(source, region);
}

static int uring_pin(const struct pb_source *source, struct pb_pin *pin)
{
	struct pb_backing *backing = &pin->backing;
	int err = fallback_pin(source, pin);

	if (!err)
		err = pin_locked(source, backing, pb_pin_start(pin),
				 backing->range.end - backing->range.start);
	if (backing->uring)
		pb_store(&backing->guarantee, PINBUF_PINNED);
	return err;
}

const struct pb_backend pb_uring_backend = {
	.id = PINBUF_BACKEND_URING,
	.create = uring_create,
	.adopt = uring_adopt,
	.pin = uring_pin,
	.narrow = fallback_narrow,
};
