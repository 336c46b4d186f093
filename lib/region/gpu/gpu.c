// SPDX-License-Identifier: MIT
/* Loading a GPU's driver, and the hook that registers regions with it. */
#include <dlfcn.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/fork.h"
#include "base/loaded.h"
#include "base/settings.h"
#include "region/gpu/driver.h"
#include "region/gpu/gpu.h"

static const struct pb_gpu_driver *const drivers[] = {
	[PINBUF_GPU_CUDA] = &pb_cuda_driver,
	[PINBUF_GPU_HIP] = &pb_hip_driver,
};

/* Published without a lock: the loader has its own, under which constructors may allocate. */
static _Atomic(struct pb_gpu *) opened[ARRAY_SIZE(drivers)];

static atomic_bool searched; /* for a driver */
static bool forked_after_search;
static atomic_int last_refusal;

static void *open_first(const char *const *names, int flags)
{
	void *library = NULL;

	while (*names && !library)
		library = pb_dlopen(*names++, RTLD_LAZY | flags);
	return library;
}

/* The library is never closed, since a driver leaves threads and exit handlers behind. */
static int load(struct pb_gpu *gpu)
{
	const struct pb_gpu_driver *driver = gpu->driver;
	/* The version that the program has loaded, if any, and not a second one beside it. */
	void *library =
		open_first(driver->libraries, RTLD_NOLOAD) ?: open_first(driver->libraries, 0);

	if (!library)
		return pb_fail(ENODEV, "cannot load %s (%s); install it, or set LD_LIBRARY_PATH",
			       driver->name, dlerror() ?: "the program is static");
	for (size_t i = 0; i < driver->symbol_count; i++) {
		gpu->calls[i] = dlsym(library, driver->symbols[i]);
		if (!gpu->calls[i])
			return pb_fail(ENODEV, "%s is too old (%s); update it", driver->name,
				       dlerror());
	}
	return 0;
}

static int check_usable(const struct pb_gpu *gpu, int result)
{
	if (!result)
		return 0;
	return pb_fail(
		ENODEV,
		"%s has no GPU that can register memory (error %d: %s); check that the process sees one, and was not forked after its parent used it",
		gpu->driver->name, result, gpu->driver->describe(gpu, result));
}

static struct pb_gpu *open_gpu(enum pinbuf_gpu which)
{
	const struct pb_gpu_driver *driver = drivers[which];
	struct pb_gpu *first = pb_acquire(&opened[which]), *gpu;

	if (first)
		return check_usable(first, driver->start(first)) ? NULL : first;

	gpu = pb_zalloc(sizeof(*gpu) + driver->symbol_count * sizeof(*gpu->calls));
	if (!gpu)
		return NULL;
	gpu->driver = driver;
	if (!load(gpu) && !check_usable(gpu, driver->start(gpu) ?: driver->prepare(gpu)) &&
	    atomic_compare_exchange_strong(&opened[which], &first, gpu))
		return gpu;
	free(gpu);
	return first;
}

static struct pb_gpu *open_any(void)
{
	struct pb_gpu *gpu = open_gpu(PINBUF_GPU_CUDA);
	struct pb_error cuda = { 0 };

	if (gpu || errno != ENODEV)
		return gpu;
	pb_error_save(&cuda);
	gpu = open_gpu(PINBUF_GPU_HIP);
	/* The commoner driver's reason is the likelier to help. */
	if (!gpu && errno == ENODEV)
		pb_error_raise(&cuda);
	pb_error_clear(&cuda);
	return gpu;
}

/* The cookie says whether the registration is ours to undo. */
static int try_attach(const struct pb_gpu *gpu, const struct pinbuf_region_info *region,
		      uint64_t *cookie)
{
	unsigned int flags = region->flags & PINBUF_REGION_READ_ONLY ? PB_GPU_READ_ONLY : 0;
	int result =
		gpu->driver->change_range(gpu, region->base, region->size, PB_GPU_PORTABLE | flags);

	*cookie = !result;
	if (!result || result == PB_GPU_ALREADY_REGISTERED)
		return 0;
	last_refusal = result;
	return result;
}

static int attach_optionally(void *gpu, const struct pinbuf_region_info *region, uint64_t *cookie)
{
	try_attach(gpu, region, cookie);
	return 0;
}

static int attach(void *context, const struct pinbuf_region_info *region, uint64_t *cookie)
{
	const struct pb_gpu *gpu = context;
	int result = try_attach(gpu, region, cookie);

	if (!result)
		return 0;
	if ((region->flags & PINBUF_REGION_READ_ONLY) && result == PB_GPU_NOT_SUPPORTED)
		return pb_fail(
			EOPNOTSUPP,
			"%s cannot register read-only memory for this GPU; share it writable, or copy it",
			gpu->driver->name);
	return pb_fail(
		result == PB_GPU_OUT_OF_MEMORY ? ENOMEM : EIO,
		"%s refused to register %zu bytes (error %d: %s); free some memory, or use smaller blocks",
		gpu->driver->name, region->size, result, gpu->driver->describe(gpu, result));
}

/* This fails once the driver has shut down or been reset, which ends its registrations too. */
static void detach(void *context, const struct pinbuf_region_info *region, uint64_t cookie)
{
	const struct pb_gpu *gpu = context;

	if (cookie)
		gpu->driver->change_range(gpu, region->base, 0, 0);
}

int pinbuf_gpu_refusal(void)
{
	return last_refusal;
}

int pb_gpu_hook_ops(enum pinbuf_gpu asked, bool in_place, struct pinbuf_hook_ops *ops)
{
	enum pinbuf_gpu which = asked & ~PINBUF_GPU_OPTIONAL;
	struct pb_gpu *gpu;

	if ((unsigned int)which >= ARRAY_SIZE(drivers))
		return pb_fail(EINVAL, "GPU driver %d is unknown; pass an enum pinbuf_gpu",
			       (int)which);
	searched = true;
	gpu = which == PINBUF_GPU_AUTO ? open_any() : open_gpu(which);
	if (!gpu)
		return pb_errno();
	*ops = (struct pinbuf_hook_ops){
		.struct_size = sizeof(*ops),
		.attach = asked & PINBUF_GPU_OPTIONAL ? attach_optionally : attach,
		.detach = detach,
		.context = gpu,
		.flags = (gpu->pins ? PINBUF_HOOK_PINS : 0) | (in_place ? PINBUF_HOOK_IN_PLACE : 0),
	};
	return 0;
}

int pb_gpu_asked_ops(bool in_place, struct pinbuf_hook_ops *ops)
{
	enum pinbuf_gpu which;
	int err;

	/* A driver that has started is of no use in a child, which must still be able to allocate. */
	if (!pb_gpu_setting(&which) || forked_after_search)
		return 0;
	err = pb_gpu_hook_ops(which == PINBUF_GPU_AUTO ? PINBUF_GPU_OPTIONAL : which, in_place,
			      ops);
	if (!err || (err == -ENODEV && which == PINBUF_GPU_AUTO))
		return 0;
	return pb_fail(-err, "PINBUF_REGISTER: %s", pinbuf_last_error());
}

bool pb_is_gpu_hook(const struct pinbuf_hook_ops *ops)
{
	return ops->detach == detach;
}

bool pb_hook_has_pinned(const struct pinbuf_hook_ops *ops, uint64_t cookie)
{
	return (ops->flags & PINBUF_HOOK_PINS) && (cookie || !pb_is_gpu_hook(ops));
}

static void in_child(void)
{
	forked_after_search = searched;
}

PB_ON_FORK(PB_FORK_REGION, NULL, NULL, in_child);
