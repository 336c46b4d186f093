// SPDX-License-Identifier: MIT
/* The fallback back end: memfd or anonymous memory, under mlock(). */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/error.h"
#include "region/anchor.h"
#include "region/backend.h"
#include "region/lock.h"
#include "region/mapping.h"

/* Asks before any page is touched, so that a refusal is quick. */
static bool is_over_lock_limit(const struct pb_region *region)
{
	if (syscall(SYS_mlock2, region->base, region->size, MLOCK_ONFAULT))
		return errno == ENOMEM || errno == EPERM;
	pb_munlock(region->base, region->size);
	return false;
}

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

static int fallback_create(const struct pb_source *source, const struct pb_region_request *request,
			   struct pb_region *region)
{
	bool lock = !request->hook_pins;
	int err = 0;

	if (region->style.flags & PB_REGION_PHYSICAL_FLAGS)
		return pb_fail(
			EOPNOTSUPP,
			"only the module places pages physically; load it with \"sudo modprobe pinbuf\", and leave PINBUF_BACKEND unset");

	if (region->style.memory == PINBUF_MEMORY_SHARED)
		err = open_memfd(region);
	if (!err)
		err = pb_region_map(region, region->fd, request->alignment, PROT_READ | PROT_WRITE);
	if (!err)
		err = pb_region_bind(region);
	if (err)
		return err;

	if (source->least > PINBUF_PAGEABLE && is_over_lock_limit(region))
		return pb_mlock_fail(region->size);
	err = pb_region_populate(region, request->filler);
	if (err)
		return err;

	if (region->style.memory == PINBUF_MEMORY_PRIVATE)
		region->anchor = pb_label("private", (uintptr_t)region->base, region->size,
					  region->style.name);
	region->backing.mlocked = lock && !pb_mlock(region->base, region->size);
	region->own_guarantee = region->backing.mlocked ? PINBUF_LOCKED : PINBUF_PAGEABLE;
	return region->own_guarantee < source->least ? pb_mlock_fail(region->size) : 0;
}

static int fallback_pin(const struct pb_source *source, struct pb_pin *pin)
{
	const struct pb_range *range = &pin->backing.range;
	int err = pb_pin_lock(pin);

	if (!err)
		pin->anchor = pb_label("pin", range->start, range->end - range->start, "in place");
	return err == -ENOMEM && source->least == PINBUF_PAGEABLE ? 0 : err;
}

const struct pb_backend pb_fallback_backend = {
	.id = PINBUF_BACKEND_FALLBACK,
	.create = fallback_create,
	.pin = fallback_pin,
};
