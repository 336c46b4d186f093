// SPDX-License-Identifier: MIT
/* Without the module: memfd or anonymous memory under mlock(), which io_uring may pin as well. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "base/error.h"
#include "base/figures.h"
#include "region/backend/backend.h"
#include "region/backend/hold.h"
#include "region/fill/fill.h"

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

static int lock_region(const struct pb_choice *choice, struct pb_region *region)
{
	region->backing.mlocked = !pb_mlock(region->base, region->size);
	if (region->backing.mlocked || choice->least == PINBUF_PAGEABLE)
		return 0;
	return pb_mlock_fail(region->size);
}

/*
 * This last step is all that sets the uring back end apart. What could not be locked is past
 * io_uring's limit too. Who accepts that takes the best there is.
 */
static int pin_locked(const struct pb_choice *choice, struct pb_backing *backing, void *start,
		      size_t size)
{
	int err = 0;

	if (choice->backend == &pb_uring_backend && backing->mlocked)
		err = pb_uring_pin(backing, start, size);
	return err == -ENOMEM && choice->least == PINBUF_PAGEABLE ? 0 : err;
}

/*
 * Locking comes first, so that a refusal is quick, and no page is swapped out meanwhile. But each
 * shared huge page is locked once it is there, for the reason given at pb_prepare_mlock().
 */
static int lock_and_populate(const struct pb_choice *choice, struct pb_region *region,
			     const struct pb_filler *filler)
{
	int err = pb_mlock_on_fault(region->base, region->size);
	bool lock_portions = !err && region->fd >= 0 && region->size >= pb_huge_size();

	if (choice->least > PINBUF_PAGEABLE && (err == -ENOMEM || err == -EPERM))
		return pb_mlock_fail(region->size);
	if (lock_portions)
		pb_munlock(region->base, region->size);
	else
		region->backing.mlocked = !err;
	err = pb_region_populate(region, filler, lock_portions);
	/* This also serves emulators, which lack mlock2(). */
	return err || region->backing.mlocked ? err : lock_region(choice, region);
}

static int fallback_create(const struct pb_choice *choice, const struct pb_region_request *request,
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
		err = request->hook_pins ? pb_region_populate(region, request->filler, false) :
					   lock_and_populate(choice, region, request->filler);
	if (!err && region->style.memory == PINBUF_MEMORY_PRIVATE)
		region->backing.anchor = pb_label("private", (uintptr_t)region->base, region->size,
						  region->style.name);
	return err ?: pin_locked(choice, &region->backing, region->base, region->size);
}

int pb_adopt_memfd(const struct pb_choice *choice, struct pb_region *region)
{
	bool read_only = region->style.flags & PINBUF_REGION_READ_ONLY;
	int err;

	if (read_only && choice->least == PINBUF_PINNED)
		return pb_fail(
			ENODEV,
			"io_uring pins only writable memory, so a read-only memfd cannot meet PINBUF_REQUIRE=pinned; let the sender use the module, or require only locked memory");
	region->backend = choice->backend->id;
	pb_prepare_mlock(region->base, region->size);
	err = lock_region(choice, region);
	if (err || read_only)
		return err;
	return pin_locked(choice, &region->backing, region->base, region->size);
}

static int fallback_pin(const struct pb_choice *choice, struct pb_backing *backing)
{
	size_t size = pb_backing_size(backing);
	int err = pb_backing_mlock(backing);

	if (err)
		return err == -ENOMEM && choice->least == PINBUF_PAGEABLE ? 0 : err;
	backing->anchor = pb_label("pin", backing->range.start, size, "in place");
	return pin_locked(choice, backing, backing->start, size);
}

static void fallback_narrow(const struct pb_choice *choice, struct pb_room *room)
{
	char text[PB_FIGURES_SIZE];
	struct rlimit limit;

	/* Tried, since CAP_IPC_LOCK lifts the limit, but not in a user namespace. */
	if (choice->least == PINBUF_PAGEABLE || getrlimit(RLIMIT_MEMLOCK, &limit) ||
	    limit.rlim_cur >= SIZE_MAX / 2 || pb_may_mlock(limit.rlim_cur + pb_page_size()))
		return;
	pb_read_figures(text, "/proc/thread-self/status");
	pb_room_narrow(room, PB_LIMIT_MEMLOCK, limit.rlim_cur,
		       pb_figure(text, "VmLck:", 0) * PB_KIB, 0);
}

const struct pb_backend pb_fallback_backend = {
	.id = PINBUF_BACKEND_FALLBACK,
	.create = fallback_create,
	.pin = fallback_pin,
	.narrow = fallback_narrow,
};

const struct pb_backend pb_uring_backend = {
	.id = PINBUF_BACKEND_URING,
	.create = fallback_create,
	.pin = fallback_pin,
	.narrow = fallback_narrow,
};
